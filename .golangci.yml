version: "2"

linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - exhaustive
    - gocritic
    - lll
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
  settings:
    depguard:
      rules:
        one-json-library:
          deny:
            - pkg: encoding/json
              desc: use github.com/go-json-experiment/json, or gjson to read one value
        one-way-to-text:
          files: ["!**/internal/textio/*", "!$test"]
          deny:
            - pkg: golang.org/x/text/encoding
              desc: use internal/textio
    exhaustive:
      # A switch that is marked //exhaustive:enforce must name every value, such as every kind of limit.
      explicit-exhaustive: true
    lll:
      line-length: 120
    gocritic:
      enabled-tags: [diagnostic]
      # initClause bans an if or switch initialiser that assigns nothing.
      enabled-checks: [initClause]
      disabled-checks: [appendAssign, commentedOutCode, deferInLoop, sprintfQuotedString, weakCond]
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
        - name: error-naming
        - name: error-return
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: var-naming
  exclusions:
    presets: [std-error-handling]
    rules:
      # A test's table reads best with a case on each line, and a struct tag cannot be split.
      - {linters: [lll], path: _test\.go}
      - {linters: [lll], source: '`[a-z]+:".*`$'}

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
