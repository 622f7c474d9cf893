pattern: sequential
steps: [{agent: writer, name: draft}, {gate: check}, {agent: writer, name: send}]
