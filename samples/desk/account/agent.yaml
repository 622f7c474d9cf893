description: "Signing in, passwords, and profile settings"
capabilities:
  - I forgot my password
  - I cannot log in
  - My account is locked or hacked
  - The verification code never comes
  - Change my email address or username
  - Set up two-factor authentication
  - Update the phone number or name on my profile
  - The reset link has expired
