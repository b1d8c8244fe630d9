openapi: 3.1.0
info:
  title: Turnike HTTP API
  version: "1"
  description: >-
    For the application behind Envoy. A body is one JSON object of at most 4 MiB, whatever its Content-Type.
    A call that gets a 4xx has changed nothing. An unknown path gets 404 and a wrong method 405, each with a Problem.
servers:
  - url: http://127.0.0.1:8080
security:
  - token: []
  - {}
paths:
  /v1/check:
    post:
      operationId: check
      summary: Decide a request, an event or descriptors
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Check"}
      responses:
        "200":
          description: The decision, also when it is a refusal or the store is down.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Decision"}
        "400": {$ref: "#/components/responses/BadInput"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "413": {$ref: "#/components/responses/TooLarge"}
  /v1/settle:
    post:
      operationId: settle
      summary: Say how an admitted request ended
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Settle"}
      responses:
        "204":
          description: Settled. Repeating the call changes nothing.
        "400": {$ref: "#/components/responses/BadInput"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/release:
    post:
      operationId: release
      summary: Free the slots that the upstream gave an id, now or when it does
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Release"}
      responses:
        "204":
          description: Released. Repeating the call changes nothing.
        "400": {$ref: "#/components/responses/BadInput"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /healthz:
    get:
      operationId: health
      summary: Say that the server runs
      security: []
      responses:
        "200":
          description: The process answers. The store is not asked.
          content:
            text/plain: {}
  /readyz:
    get:
      operationId: ready
      summary: Say whether the server should get traffic
      security: []
      responses:
        "200":
          description: It should.
          content:
            text/plain: {}
        "503": {$ref: "#/components/responses/Unavailable"}
  /metrics:
    get:
      operationId: metrics
      summary: Prometheus metrics
      security: []
      responses:
        "200":
          description: The metrics.
          content:
            text/plain: {}
  /openapi.yaml:
    get:
      operationId: openapi
      summary: This document
      security: []
      responses:
        "200":
          description: This document.
          content:
            application/yaml: {}
components:
  securitySchemes:
    token:
      type: http
      scheme: bearer
      description: Needed whenever the server has a token. With none, /v1/ is open only if the server listens on loopback.
  responses:
    BadInput:
      description: The call is wrong, and the message says how.
      content: &problem
        application/json:
          schema: {$ref: "#/components/schemas/Problem"}
    Unauthorized:
      description: The token is missing or wrong.
      content: *problem
    Forbidden:
      description: The call may come from a web page, or the server listens off loopback with no token.
      content: *problem
    TooLarge:
      description: The body is larger than 4 MiB.
      content: *problem
    Unavailable:
      description: The store failed. It is safe to repeat the call.
      content: *problem
  schemas:
    Check:
      description: An event, or else an HTTP request, descriptors, or both.
      type: object
      additionalProperties: false
      required: [domain]
      anyOf:
        - required: [method, path, remote_address]
        - required: [event]
        - required: [descriptors]
      properties:
        domain: {type: string}
        peek: {type: boolean, description: Give the decision and spend nothing.}
        method: {type: string}
        host: {type: string, description: Defaults to the Host header.}
        path: {type: string, description: "The request target as sent, with its query."}
        remote_address: {type: string, description: "The client's IP address, with or without a port."}
        headers: {$ref: "#/components/schemas/Headers"}
        body: {type: string}
        descriptors:
          type: array
          maxItems: 256
          items: {$ref: "#/components/schemas/Descriptor"}
        event: {type: string}
        attributes: {type: object, description: "The event's attributes, as the policy declares them."}
    Descriptor:
      type: object
      additionalProperties: false
      required: [entries]
      properties:
        entries:
          type: array
          minItems: 1
          maxItems: 2048
          items: {$ref: "#/components/schemas/Entry"}
        hits_addend: {type: integer, minimum: 0, maximum: 9007199254740991, default: 1}
        is_negative_hits: {type: boolean, description: Give the hits back.}
    Entry:
      type: object
      additionalProperties: false
      required: [key]
      properties:
        key: {type: string, minLength: 1}
        value: {type: string}
    Headers:
      description: Names in any letter case, and 256 values at most. Repeats are joined with commas.
      type: object
      additionalProperties:
        type: [string, array]
        items: {type: string}
    Settle:
      type: object
      additionalProperties: false
      required: [ticket]
      properties:
        ticket: {type: string}
        response_code: {type: integer, minimum: 0, maximum: 599, default: 200, description: "0 or a 1xx is no status."}
        response_headers: {$ref: "#/components/schemas/Headers"}
        bytes_received: {type: integer, minimum: 0, maximum: 9007199254740991, default: 0, description: The size of the request's body.}
    Release:
      type: object
      additionalProperties: false
      required: [domain, id]
      properties:
        domain: {type: string}
        id: {type: string, minLength: 1}
    Decision:
      type: object
      required: [allowed, headers, upstream_headers, limits]
      properties:
        allowed: {type: boolean}
        status: {type: integer, description: The refusal's status.}
        headers:
          description: For the client, with names in lower case.
          type: object
          additionalProperties: {type: string}
        body: {type: string, description: The refusal's body.}
        upstream_headers:
          description: For the upstream, with names in lower case.
          type: object
          additionalProperties: {type: string}
        limits:
          description: The limits that applied, but for those in shadow mode.
          type: array
          items: {$ref: "#/components/schemas/Limit"}
        shadowed:
          description: The limits in shadow mode that would have refused.
          type: array
          items: {type: string}
        refused_by: {type: string, description: "The limit that answered, or the built-in refusal."}
        outage: {type: boolean, description: "The store failed, and the limits followed their outage settings."}
        ticket: {type: string, description: Given if the request must be settled.}
    Limit:
      type: object
      required: [name, limit, remaining, reset_after]
      properties:
        name: {type: string}
        limit: {type: integer}
        remaining: {type: integer}
        reset_after: {type: number, description: "Seconds until the allowance is whole again or, with nothing left, until there is room."}
    Problem:
      type: object
      required: [code, message]
      properties:
        code:
          type: string
          enum: [bad_input, unknown_domain, unauthorized, cross_origin, token_not_set, host_not_local, out_of_scope, not_ready, not_found, method_not_allowed, too_large, store_unavailable]
        message: {type: string}
