# yaml-language-server: $schema=../../../docs/agent.schema.json
description: Summarises a ticket.
max_output_tokens: 400
output_schema:
  type: object
  properties:
    summary: {type: string}
    urgent: {type: boolean}
  required: [summary, urgent]
