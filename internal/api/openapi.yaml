openapi: 3.1.0
info:
  title: Turnike HTTP API
  version: "1"
  description: >-
    For the application behind Envoy, and for operators. A body is one JSON object of at most 4 MiB, or rows of at most
    256 MiB, whatever its Content-Type.
    A call that gets a 4xx has changed nothing. An unknown path gets 404 and a wrong method 405, each with a Problem.
    A caller has 15 seconds to send its call. A sync, an import or an export may take any time, but not stall for 5 minutes.
servers:
  - url: http://127.0.0.1:8080
security:
  - token: []
  - certificate: []
  - {}
paths:
  /v1/check:
    post:
      operationId: check
      summary: Decide a request, an event or descriptors
      description: Needs the scope check.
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
      description: Needs the scope check.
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
      description: Needs the scope check. It frees only what was admitted before it, so an id can be used again.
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
  /v1/usage/show:
    post:
      operationId: showUsage
      summary: Show a caller's counts, and spend nothing
      description: Needs the scope read.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/UsageCall"}
      responses:
        "200":
          description: The counts in use, and the caller's own limits.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/UsageAnswer"}
        "400": {$ref: "#/components/responses/BadInput"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/usage/reset:
    post:
      operationId: resetUsage
      summary: Empty a caller's counts, slots and penalties
      description: Needs the scope admin.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Target"}
      responses:
        "200":
          description: What was in use before.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/UsageAnswer"}
        "400": {$ref: "#/components/responses/BadInput"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/usage/adjust:
    post:
      operationId: adjustUsage
      summary: Add to one count, or set it
      description: Needs the scope admin.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Adjust"}
      responses:
        "204":
          description: Adjusted. Repeating an add adds again.
        "400": {$ref: "#/components/responses/BadInput"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/usage/history:
    post:
      operationId: usageHistory
      summary: List what was served in each period, to one caller or to all
      description: Needs the scope read.
      parameters:
        - {in: query, name: format, schema: {enum: [csv, jsonl], default: csv}}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/HistoryCall"}
      responses:
        "200":
          description: One Period a row, sorted. The answer has a Content-Length, so one that breaks off is an error.
          content:
            text/csv: {}
            application/jsonl: {}
        "400": {$ref: "#/components/responses/BadInput"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/usage/export:
    get:
      operationId: exportUsage
      summary: List every count in use, but for slots
      description: Needs the scope read.
      parameters:
        - {$ref: "#/components/parameters/inDomain"}
        - {in: query, name: limit, schema: {type: string}}
        - {in: query, name: format, schema: {enum: [csv, jsonl], default: csv}}
      responses:
        "200":
          description: One Usage a row, sorted. The answer has a Content-Length, so one that breaks off is an error.
          content:
            text/csv: {}
            application/jsonl: {}
        "400": {$ref: "#/components/responses/BadInput"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/usage/import:
    post:
      operationId: importUsage
      summary: Set counts from rows with the columns of an export
      description: Needs the scope admin.
      parameters:
        - {$ref: "#/components/parameters/inDomain"}
        - {$ref: "#/components/parameters/dryRun"}
        - {$ref: "#/components/parameters/whole"}
        - {in: query, name: new_callers, schema: {type: boolean}, description: Also import callers that the directory lacks.}
        - {in: query, name: add, schema: {type: boolean}, description: Add to the counts in place of setting them.}
      requestBody: {$ref: "#/components/requestBodies/Rows"}
      responses:
        "200":
          description: Every row was checked, and then applied.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/ImportAnswer"}
        "400": {$ref: "#/components/responses/BadInput"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/credit/add:
    post:
      operationId: addCredit
      summary: Add to a caller's balance, once for each id
      description: Needs the scope admin.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Credit"}
      responses:
        "200":
          description: The store has the top-up. Repeating the call adds nothing.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/CreditAnswer"}
        "400": {$ref: "#/components/responses/BadInput"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/domains:
    get:
      operationId: listDomains
      summary: List the domains and their limits
      description: Needs the scope read.
      responses:
        "200":
          description: The domains, sorted.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/DomainsAnswer"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
  /v1/overview:
    post:
      operationId: showOverview
      summary: Show a domain's recent traffic, its top callers and the replicas
      description: Needs the scope read.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/OverviewCall"}
      responses:
        "200":
          description: All replicas or, while the store is down, this one.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Overview"}
        "400": {$ref: "#/components/responses/BadInput"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "413": {$ref: "#/components/responses/TooLarge"}
  /v1/changes:
    get:
      operationId: listChanges
      summary: List reloads, syncs and operators' writes
      description: Needs the scope read.
      parameters:
        - {in: query, name: domain, schema: {type: string}, description: "Only this domain's, and those of no domain."}
      responses:
        "200":
          description: At most 200 changes of the last 7 days, newest first.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Changes"}
        "400": {$ref: "#/components/responses/BadInput"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
  /v1/overrides:
    get:
      operationId: listOverrides
      summary: List the overrides in force
      description: Needs the scope read.
      parameters:
        - {$ref: "#/components/parameters/inDomain"}
      responses:
        "200":
          description: The overrides, sorted.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/OverridesAnswer"}
        "400": {$ref: "#/components/responses/BadInput"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/overrides/find:
    post:
      operationId: findOverrides
      summary: List one caller's overrides, or the first few of all
      description: Needs the scope read.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/FindOverrides"}
      responses:
        "200":
          description: The overrides, sorted.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/FoundOverrides"}
        "400": {$ref: "#/components/responses/BadInput"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/overrides/set:
    post:
      operationId: setOverride
      summary: Give one caller another limit until a time
      description: Needs the scope admin.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/SetOverride"}
      responses:
        "200":
          description: The override, with its caller as it is stored.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Override"}
        "400": {$ref: "#/components/responses/BadInput"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/overrides/lift:
    post:
      operationId: liftCaller
      summary: Free a caller from one limit or all until a time, and end its bans and cooldowns
      description: Needs the scope admin.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Lift"}
      responses:
        "200":
          description: The overrides that were set.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/OverridesAnswer"}
        "400": {$ref: "#/components/responses/BadInput"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/overrides/block:
    post:
      operationId: blockCaller
      summary: Allow a caller nothing in one limit or all, until a time
      description: Needs the scope admin.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Lift"}
      responses:
        "200":
          description: The overrides that were set.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/OverridesAnswer"}
        "400": {$ref: "#/components/responses/BadInput"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/overrides/remove:
    post:
      operationId: removeOverride
      summary: End an override
      description: Needs the scope admin.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Count"}
      responses:
        "204":
          description: Removed.
        "400": {$ref: "#/components/responses/BadInput"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/directory/{domain}/{table}/{id}:
    get:
      operationId: getRow
      summary: Read a row
      description: Needs the scope read or directory.
      parameters:
        - {$ref: "#/components/parameters/domain"}
        - {$ref: "#/components/parameters/table"}
        - {$ref: "#/components/parameters/id"}
        - {in: query, name: details, schema: {type: boolean}, description: Answer with a Row.}
      responses:
        "200":
          description: The row's fields or, with details, a Row.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/FieldsOrRow"}
        "400": {$ref: "#/components/responses/BadInput"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "503": {$ref: "#/components/responses/Unavailable"}
    put:
      operationId: putRow
      summary: Replace a row
      description: Needs the scope directory.
      parameters:
        - {$ref: "#/components/parameters/domain"}
        - {$ref: "#/components/parameters/table"}
        - {$ref: "#/components/parameters/id"}
        - {$ref: "#/components/parameters/version"}
        - {in: query, name: ttl, schema: {type: string}, example: 15m, description: How long the row lasts.}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Fields"}
      responses:
        "204":
          description: Written. Every replica follows within a second.
        "400": {$ref: "#/components/responses/BadInput"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
    delete:
      operationId: deleteRow
      summary: Delete a row, and hide the file's
      description: Needs the scope directory.
      parameters:
        - {$ref: "#/components/parameters/domain"}
        - {$ref: "#/components/parameters/table"}
        - {$ref: "#/components/parameters/id"}
        - {$ref: "#/components/parameters/version"}
      responses:
        "204":
          description: Deleted, or there was none.
        "400": {$ref: "#/components/responses/BadInput"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/rows/get:
    post:
      operationId: getRowByBody
      summary: Read a row, with its id kept out of the URL
      description: Needs the scope read or directory.
      parameters:
        - {in: query, name: details, schema: {type: boolean}, description: Answer with a Row.}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/RowCall"}
      responses:
        "200":
          description: The row's fields or, with details, a Row.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/FieldsOrRow"}
        "400": {$ref: "#/components/responses/BadInput"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/rows/put:
    post:
      operationId: putRowByBody
      summary: Replace a row, with its id kept out of the URL
      description: Needs the scope directory.
      parameters:
        - {$ref: "#/components/parameters/version"}
        - {in: query, name: ttl, schema: {type: string}, example: 15m, description: How long the row lasts.}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/RowCall"}
      responses:
        "204":
          description: Written. Every replica follows within a second.
        "400": {$ref: "#/components/responses/BadInput"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/rows/delete:
    post:
      operationId: deleteRowByBody
      summary: Delete a row, with its id kept out of the URL
      description: Needs the scope directory.
      parameters:
        - {$ref: "#/components/parameters/version"}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/RowCall"}
      responses:
        "204":
          description: Deleted, or there was none.
        "400": {$ref: "#/components/responses/BadInput"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/directory/{domain}:
    get:
      operationId: exportDirectory
      summary: Read all rows in force
      description: Needs the scope read or directory.
      parameters:
        - {$ref: "#/components/parameters/domain"}
      responses:
        "200":
          description: A directory file, with secret ids as hashes.
          content:
            application/json: {}
        "400": {$ref: "#/components/responses/BadInput"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/sync/{domain}/{table}:
    post:
      operationId: syncTable
      summary: Make a table match rows with the columns id, version and its fields
      description: Needs the scope directory.
      parameters:
        - {$ref: "#/components/parameters/domain"}
        - {$ref: "#/components/parameters/table"}
        - {$ref: "#/components/parameters/dryRun"}
        - {$ref: "#/components/parameters/whole"}
        - {$ref: "#/components/parameters/version"}
        - {in: query, name: allow_mass_delete, schema: {type: boolean}}
      requestBody: {$ref: "#/components/requestBodies/Rows"}
      responses:
        "200":
          description: Every row was checked, and then the difference was applied.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/SyncAnswer"}
        "400": {$ref: "#/components/responses/BadInput"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/init/{domain}:
    post:
      operationId: initDirectory
      summary: Declare a domain's tables loaded as they stand
      description: Needs the scope directory.
      parameters:
        - {$ref: "#/components/parameters/domain"}
      responses:
        "204":
          description: They are loaded.
        "400": {$ref: "#/components/responses/BadInput"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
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
  /v1/whoami:
    get:
      operationId: whoami
      summary: Give the client's name and scopes
      description: Needs the scope read.
      responses:
        "200":
          description: The name that the audit log uses, and all scopes that the client has.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Whoami"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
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
      description: Needed whenever the server has a token. With none, /v1/ is open only if the server listens on loopback, Host is local, and the call has no header that a proxy adds.
    certificate:
      type: mutualTLS
      description: A verified client certificate has the scope check, unless the token file gives it others.
  parameters:
    domain: {name: domain, in: path, required: true, schema: {type: string}}
    table: {name: table, in: path, required: true, schema: {type: string}}
    id: {name: id, in: path, required: true, schema: {type: string}, description: "A secret id may be written as sha256:<hex>."}
    inDomain: {name: domain, in: query, required: true, schema: {type: string}}
    version: {name: version, in: query, schema: {type: string}, description: A whole number or a time. Nothing newer is overwritten or deleted.}
    dryRun: {name: dry_run, in: query, schema: {type: boolean}, description: Check and count but change nothing.}
    whole: {name: whole, in: query, schema: {type: boolean}, description: 'The rows are complete, though the last line is not \.'}
  requestBodies:
    Rows:
      description: CSV with a header, or JSON Lines.
      required: true
      content:
        text/csv: {}
        application/jsonl: {}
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
      description: The token lacks the scope, the call may come from a web page, or the API is closed for want of a token.
      content: *problem
    NotFound:
      description: There is no such domain, table, row or override.
      content: *problem
    Conflict:
      description: The row has a newer version, or the sync would delete too much.
      content: *problem
    TooLarge:
      description: The body is too large.
      content: *problem
    Unavailable:
      description: The store failed, or the server is not ready. The message says whether it is safe to repeat the call.
      content: *problem
  schemas:
    Whoami:
      type: object
      required: [name, scopes]
      properties:
        name: {type: string}
        scopes: {type: array, items: {enum: [check, read, directory, admin]}}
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
        identity:
          description: What the caller's auth found out, under the names that the policy gives it.
          type: object
          maxProperties: 256
          additionalProperties: {type: [string, number, boolean, array, "null"], items: {type: string}}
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
        limit: {$ref: "#/components/schemas/DescriptorLimit"}
    DescriptorLimit:
      description: Replaces the allowance of a limit whose window is as long.
      type: object
      additionalProperties: false
      required: [requests_per_unit, unit]
      properties:
        requests_per_unit: {type: integer, minimum: 0, maximum: 4294967295}
        unit: {type: string, description: "SECOND, MINUTE, HOUR, DAY, WEEK, MONTH or YEAR, in any letter case."}
        unit_multiplier: {type: integer, minimum: 1, maximum: 4294967295, default: 1}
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
        response_body: {description: "The response's JSON, or a string with its text, such as an event stream."}
        bytes_received: {type: integer, minimum: 0, maximum: 9007199254740991, default: 0, description: The size of the request's body.}
    Release:
      type: object
      additionalProperties: false
      required: [domain, id]
      properties:
        domain: {type: string}
        id: {type: string, minLength: 1}
        limit: {type: string, description: Frees only this limit's slots. It is needed if the id is in use for different things.}
    Decision:
      type: object
      required: [allowed, headers, upstream_headers, limits]
      properties:
        allowed: {type: boolean}
        delay: {type: number, description: The seconds that you must wait before you serve an allowed request.}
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
        upstream_body: {type: string, description: "The body for the upstream, if the policy has set a field in it."}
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
        settle_for:
          description: Given with a ticket. If the response's status is outside this range, settling changes nothing and may be skipped. No status, or a 1xx, counts as 0.
          type: object
          required: [from, to]
          properties:
            from: {type: integer}
            to: {type: integer}
        notes:
          description: Why limits could not do their whole job, as when the call lacks a fact that they read.
          type: array
          items: {$ref: "#/components/schemas/Note"}
    Note:
      type: object
      required: [text]
      properties:
        limit: {type: string}
        text: {type: string}
    Limit:
      type: object
      required: [name, limit, remaining, reset_after]
      properties:
        name: {type: string}
        limit: {type: integer}
        remaining: {type: integer}
        reset_after: {type: number, description: "Seconds until the allowance is whole again or, with nothing left, until there is room."}
    UsageCall:
      type: object
      additionalProperties: false
      required: [domain]
      properties:
        domain: {type: string}
        caller: {type: string, description: "One value of a limit's per. With none, the counts that everyone shares."}
        limit: {type: string, description: Only this limit.}
    HistoryCall:
      type: object
      additionalProperties: false
      required: [domain]
      properties:
        domain: {type: string}
        caller: {type: string, description: "One value of a limit's per. With none, all callers."}
        limit: {type: string, description: Only this limit.}
        period: {type: string, description: "Only the periods that start in this month (2027-03) or on this day (2027-03-14), in their limit's zone."}
    Target:
      type: object
      additionalProperties: false
      required: [domain]
      properties:
        domain: {type: string}
        caller: &target
          description: One value, for every count that has it; or all the values of the limit's per, for one count. With none, the count that everyone shares.
          type: [string, array]
          items: {type: string}
        limit: {type: string, description: "With none, all the caller's limits."}
    UsageAnswer:
      type: object
      required: [usage]
      properties:
        usage:
          type: array
          items: {$ref: "#/components/schemas/Usage"}
    Usage:
      type: object
      required: [limit, kind, caller, used]
      properties:
        limit: {type: string}
        kind: {type: string, description: "window, bucket, balance, concurrent, open, cooldown or penalty; beside a window hold (a borrowed cost is being paid off), stepN (that step of an escalation is in force), runN (the windows in a row that had a refusal) or over (this one had); beside a balance credit (all that was added) or topup-HASH (one top-up's id)."}
        caller: {type: array, items: {type: string}, description: "A value that is stored hashed starts with # or sha256:."}
        used: {type: integer}
        allow: {type: integer, description: Left out if it depends on more than who the caller is or is unlimited.}
        overridden: {type: boolean}
        shadow: {type: boolean, description: The limit is in shadow mode for this caller and refuses nothing.}
        reset_at: {type: string, format: date-time, description: When the count is empty again.}
    Period:
      type: object
      required: [limit, caller, start, end, used, final]
      properties:
        limit: {type: string}
        caller: {type: array, items: {type: string}}
        start: {type: string, format: date-time}
        end: {type: string, format: date-time}
        used: {type: integer}
        final: {type: boolean, description: Whether used can no longer change.}
    Count:
      type: object
      additionalProperties: false
      required: [domain, limit]
      properties:
        domain: {type: string}
        limit: {type: string}
        caller: &caller
          description: A value for each expression in the limit's per. One may stand alone.
          type: [string, array]
          items: {type: string}
    Credit:
      type: object
      additionalProperties: false
      required: [domain, limit, amount, id]
      properties:
        domain: {type: string}
        limit: {type: string}
        caller: *caller
        amount: {type: integer, minimum: 1}
        id: {type: string, description: "Names the top-up among those of its limit and caller, as a payment's id does."}
        new_caller: {type: boolean, description: Confirms that a name which is not known yet may be stored in the clear.}
    CreditAnswer:
      type: object
      required: [added, balance]
      properties:
        added: {type: boolean, description: False if an earlier call had the same id.}
        balance: {type: integer, description: What is left. It is negative if charges have run past the credit.}
    Adjust:
      type: object
      additionalProperties: false
      required: [domain, limit]
      oneOf:
        - required: [add]
        - required: [set]
      properties:
        domain: {type: string}
        limit: {type: string}
        caller: *caller
        kind: {type: string, description: Defaults to the limit's own count.}
        add: {type: integer, description: "A negative number gives back, and frees the oldest slots."}
        set: {type: integer, minimum: 0}
        reset_at: {type: string, format: date-time, description: "With set, the end of the window."}
        new_caller: &newCaller {type: boolean, description: "The caller is no key, though neither the directory nor any count has it. Its name is stored in the clear."}
    ImportAnswer:
      type: object
      required: [imported, ended]
      properties:
        imported: {type: integer}
        ended: {type: integer, description: Rows left out because their window is over.}
        dry_run: {type: boolean}
    Override:
      type: object
      additionalProperties: false
      required: [domain, limit, until]
      anyOf:
        - required: [allow]
        - required: [rate]
      properties:
        domain: {type: string}
        limit: {type: string}
        caller: *caller
        allow: {type: integer, minimum: 0, description: "A window's allowance, a bucket's burst, or a number of slots."}
        rate: {type: number, minimum: 0, description: "A bucket's rate, for the period that its policy has."}
        until: {type: string, format: date-time}
        reason: &reason {type: string, maxLength: 200, description: "Why. It is stored and logged as it is, so keep keys out of it."}
        lifted: {type: boolean, description: "The allowance is the highest there is, 2^53-1."}
    SetOverride:
      type: object
      additionalProperties: false
      required: [domain, limit, until]
      anyOf:
        - required: [allow]
        - required: [rate]
      properties:
        domain: {type: string}
        limit: {type: string}
        caller: *caller
        allow: {type: integer, minimum: 0, description: "A window's allowance, a bucket's burst, or a number of slots."}
        rate: {type: number, minimum: 0, description: "A bucket's rate, for the period that its policy has."}
        until: {type: string, format: date-time}
        reason: *reason
        new_caller: *newCaller
    Lift:
      type: object
      additionalProperties: false
      required: [domain, until]
      properties:
        domain: {type: string}
        caller: *target
        limit: {type: string, description: "With none, all the caller's limits."}
        until: {type: string, format: date-time}
        reason: *reason
        new_caller: *newCaller
    DomainsAnswer:
      type: object
      required: [domains]
      properties:
        domains:
          type: array
          items:
            type: object
            required: [name, limits]
            properties:
              name: {type: string}
              limits: {type: array, items: {type: string}, description: Every name that a decision can give a limit or a refusal.}
              balances: {type: array, items: {type: string}, description: The balances that count per one value.}
    OverviewCall:
      type: object
      additionalProperties: false
      required: [domain]
      properties:
        domain: {type: string}
        caller: {type: string, description: "One value of a limit's per. The rankings and the refusals then have only this caller."}
    Overview:
      type: object
      required: [domain, time, partial, start, step_seconds, total, limits, callers_since, refused, shadowed, busiest, refusals, replicas]
      properties:
        domain: {type: string}
        time: {type: string, format: date-time}
        partial: &partial {type: boolean, description: "The store is down or full, so other replicas may be missing."}
        partial_reason: {type: string}
        start: {type: string, format: date-time, description: The time of each series' first point.}
        step_seconds: {type: integer}
        total: &series
          type: object
          required: [requests, refused, shadowed]
          properties:
            name: {type: string}
            requests: &points {type: array, items: {type: integer}, description: "60 points, oldest first. The last is still being counted."}
            refused: *points
            shadowed: *points
        limits: {type: array, items: *series, description: "Those with traffic, by name."}
        callers_since: {type: string, format: date-time, description: The time from which the rankings count.}
        refused: &ranking
          type: array
          description: At most 100, highest first. Among many callers, or under heavy load, a count is an estimate.
          items:
            type: object
            required: [caller, values, limit, count]
            properties:
              caller: &joined {type: string, description: "The values, joined by commas. Empty for a shared count or a built-in refusal."}
              values: &values {type: array, items: {type: string}, description: "A value that is stored hashed starts with # or sha256:."}
              limit: {type: string}
              count: {type: integer}
        shadowed: *ranking
        busiest: *ranking
        refusals:
          type: array
          description: A sample of at most 100, newest first.
          items:
            type: object
            required: [time, replica, caller, values, limit, status, method, shadow]
            properties:
              time: {type: string, format: date-time}
              replica: {type: string}
              caller: *joined
              values: *values
              limit: {type: string}
              status: {type: integer, description: 0 in shadow.}
              method: {type: string, description: Empty unless it is a common one.}
              shadow: {type: boolean}
        replicas:
          type: array
          items:
            type: object
            required: [name, self, version, started, seen, alone, clock_skew_seconds, policy_hash, directory_hash]
            properties:
              name: {type: string}
              self: {type: boolean, description: This replica gave the answer.}
              version: {type: string}
              started: {type: string, format: date-time}
              seen: {type: string, format: date-time}
              alone: {enum: ["", outage, slow], description: Why it decided without the store in the last 10 s.}
              clock_skew_seconds: {type: number, description: How far its clock is ahead of Redis's.}
              policy_hash: {type: string}
              directory_hash: {type: string, description: Empty with no directory file.}
    Changes:
      type: object
      required: [partial, changes]
      properties:
        partial: *partial
        changes:
          type: array
          items:
            type: object
            required: [id, time, replica, kind, action, result]
            properties:
              id: {type: string}
              time: {type: string, format: date-time}
              replica: {type: string}
              kind: {enum: [write, sync, reload]}
              action: {type: string}
              by: {type: string, description: The name of the token or the certificate.}
              domain: {type: string}
              caller: {type: array, items: {type: string}, description: "A write's caller, as the store has it."}
              result: {enum: [ok, store_unavailable, failed]}
              details: {type: object, additionalProperties: {type: string}, description: "As in the audit log."}
              differences: {type: array, items: {type: string}}
    FindOverrides:
      type: object
      additionalProperties: false
      required: [domain]
      properties:
        domain: {type: string}
        caller: {type: string, description: "One value of a limit's per, or empty for the counts that everyone shares. Without it, all callers."}
        max: {type: integer, minimum: 0, description: The most overrides to answer with.}
    FoundOverrides:
      type: object
      required: [overrides, total]
      properties:
        overrides:
          type: array
          items: {$ref: "#/components/schemas/Override"}
        total: {type: integer, description: "How many were found, with those past max."}
    OverridesAnswer:
      type: object
      required: [overrides]
      properties:
        overrides:
          type: array
          items: {$ref: "#/components/schemas/Override"}
    Fields:
      description: A row's fields, as the policy declares them.
      type: object
      additionalProperties:
        type: [string, number, boolean, array, "null"]
    Row:
      type: object
      required: [id, fields]
      properties:
        id: {type: string, description: "A secret id reads sha256:<hex>."}
        fields: {$ref: "#/components/schemas/Fields"}
        version: {type: integer}
        expires: {type: string, format: date-time}
    RowCall:
      type: object
      required: [domain, table, id]
      properties:
        domain: {type: string}
        table: {type: string}
        id: {type: string}
        fields: {$ref: "#/components/schemas/Fields"}
    FieldsOrRow:
      oneOf:
        - {$ref: "#/components/schemas/Fields"}
        - {$ref: "#/components/schemas/Row"}
    SyncAnswer:
      type: object
      required: [added, changed, deleted, unchanged, stale]
      properties:
        added: {type: integer}
        changed: {type: integer}
        deleted: {type: integer}
        unchanged: {type: integer}
        stale: {type: integer, description: Rows left alone because a newer version is there.}
        kept: {type: integer, description: Those of the stale rows that the input lacks.}
        dry_run: {type: boolean}
    Problem:
      type: object
      required: [code, message]
      properties:
        code:
          type: string
          enum: [bad_input, unknown_domain, not_whole, unauthorized, certificate_required, cross_origin, token_not_set, host_not_local, out_of_scope,
            not_found, method_not_allowed, stale, mass_delete, too_large, not_ready, store_unavailable]
        message: {type: string}
