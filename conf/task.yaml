# Shared by the commands that load a model. null: from the checkpoint, else what suits the model.
source_lang: null
target_lang: null
positions: null  # when the cache is kept: group | contiguous | alibi | alibi_unmodified | arrival
position_offset: null  # where the target starts under group positions
device: auto
