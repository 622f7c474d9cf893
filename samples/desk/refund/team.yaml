description: Answers a ticket. No money is promised until a person approves.
pattern: graph
steps:
  - agent: triage
    handoff: [billing, technical]
  - agent: billing
    next: approve-refund
  - agent: technical
    next: writer
  - gate: approve-refund
    approve: writer
    reject: decline
  - agent: writer
    input: "Request: {{input}}\n\nNotes: {{previous}}"
  - agent: writer
    name: decline
    input: "Request: {{input}}\n\nNotes: No refund can be given. {{approve-refund.note}}"
