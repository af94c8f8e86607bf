_target_: simulmask.alignment.SimAlign
model: FacebookAI/xlm-roberta-base
layer: 8
device: cpu
