domain: mesh
descriptors:
  - {key: path, value: /hooks/*, rate_limit: {unit: hour, requests_per_unit: 1}}
