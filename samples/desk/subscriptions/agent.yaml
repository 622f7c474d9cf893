description: "Cancelling, pausing, upgrading or renewing a plan or membership"
capabilities:
  - Cancel my subscription
  - Upgrade or downgrade my plan
  - Pause my membership for a month
  - Turn off automatic renewal
  - When does my free trial end?
  - Move me to a cheaper or a higher tier
  - Switch from monthly to yearly
  - Restart the plan that I cancelled
