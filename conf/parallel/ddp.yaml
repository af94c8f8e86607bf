# Each process holds the whole model.
fsdp: null
