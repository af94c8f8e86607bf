def srt(*cues):
    """From a start, an end and a text for each."""
    stamp = "00:{:02.0f}:{:06.3f}".format
    return "".join(
        f"{number}\n{stamp(*divmod(start, 60))} --> {stamp(*divmod(end, 60))}\n{text}\n\n"
        for number, (start, end, text) in enumerate(cues, start=1)
    )
