# @package _global_
# Speech for IWSLT's low band: under 2 seconds of lag, computing included, on two cores.
policy:
  k: 2
speech:
  step: 0.6
