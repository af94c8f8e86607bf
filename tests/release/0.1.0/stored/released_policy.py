from simulmask import Action, Policy


class Lagging(Policy):
    def __init__(self, words):
        self.words = words

    def decide(self, progress):
        return Action.READ if progress.lag < self.words else Action.WRITE
