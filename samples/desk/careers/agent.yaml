description: "Jobs, applications, interviews and internships"
capabilities:
  - Are you hiring?
  - I want to send my CV
  - What is the status of my job application?
  - Reschedule my interview with the recruiter
  - Can this role be done remotely, and what is the salary?
  - Do you take interns or graduates?
  - I applied for a position and have heard nothing
  - Is that vacancy still open?
