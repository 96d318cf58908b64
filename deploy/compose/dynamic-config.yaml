# Temporal reads this file again while it runs.
frontend.enableServerVersionCheck:
  - value: false
# The default of 20 adds 50 ms to every step of a workflow.
history.transferProcessorMaxPollRPS:
  - value: 1000
