description: "Personal data: access, erasure, consent and GDPR"
capabilities:
  - Delete all the data you hold about me
  - Send me a copy of my personal data
  - Stop sending me marketing emails
  - Who do you share my information with?
  - I object to tracking cookies
  - How long do you keep or retain my records?
  - I withdraw my consent to processing
  - Was my information in a data breach?
