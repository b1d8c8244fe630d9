package accesslog

import (
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// These are the default text formats of Envoy and Istio. Envoy Gateway's text logs have Envoy's.
const (
	envoyFormat = requestFields + transferFields
	istioFormat = requestFields +
		`%RESPONSE_CODE_DETAILS% %CONNECTION_TERMINATION_DETAILS% "%UPSTREAM_TRANSPORT_FAILURE_REASON%" ` +
		transferFields +
		` %UPSTREAM_CLUSTER% %UPSTREAM_LOCAL_ADDRESS% %DOWNSTREAM_LOCAL_ADDRESS% %DOWNSTREAM_REMOTE_ADDRESS%` +
		` %REQUESTED_SERVER_NAME% %ROUTE_NAME%`

	requestFields = `[%START_TIME%] "%REQ(:METHOD)% %REQ(X-ENVOY-ORIGINAL-PATH?:PATH)% %PROTOCOL%" ` +
		`%RESPONSE_CODE% %RESPONSE_FLAGS% `
	transferFields = `%BYTES_RECEIVED% %BYTES_SENT% %DURATION% %RESP(X-ENVOY-UPSTREAM-SERVICE-TIME)% ` +
		`"%REQ(X-FORWARDED-FOR)%" "%REQ(USER-AGENT)%" "%REQ(X-REQUEST-ID)%" "%REQ(:AUTHORITY)%" "%UPSTREAM_HOST%"`
)

// These are the default formats of ingress-nginx and of nginx, which may have more fields, in Envoy's notation.
const (
	ingressNginxFormat = combinedFormat + ` %BYTES_OF_REQUEST% %REQUEST_TIME% %REST_OF_LINE%`
	longCombinedFormat = combinedFormat + ` %REST_OF_LINE%`
	combinedFormat     = `%DOWNSTREAM_REMOTE_ADDRESS% - ` + nginxUserAndTime +
		`%REQ(:METHOD)% %REQ(:PATH)% %PROTOCOL%" %RESPONSE_CODE% %BYTES_SENT% "%REQ(REFERER)%" "%REQ(USER-AGENT)%"`
	nginxUserAndTime = `%REMOTE_USER% [%START_TIME(` + commonLogLayout + `)%] "`
)

var defaultFormats = []string{envoyFormat, istioFormat, ingressNginxFormat, combinedFormat, longCombinedFormat}

// noValue is what Envoy logs for a field that has no value.
const noValue = "-"

var (
	// defaultFormatStart matches how a line in a default format starts: [TIME] and a quote, after nginx's first fields.
	defaultFormatStart = regexp.MustCompile(`^(\[\d{4}-\d\d-\d\dT|\S+ - .+ \[\d\d/\w+/\d{4}:)[^\]]*\] "`)
	// operatorPattern matches one of Envoy's command operators, such as %REQ(:PATH):64%.
	// Its groups are the name and the argument.
	operatorPattern = regexp.MustCompile(`%([A-Z][A-Z0-9_]*)(?:\(([^)]*)\))?(?::\d+)?%`)
)

// textFormat splits the lines that Envoy writes by one format string. Envoy escapes nothing in them,
// so a value ends at the first occurrence of the literal text that follows its operator in the format.
type textFormat struct {
	// fields has at least one field.
	fields []textField
	// timeLayout is nil unless the format gives one.
	timeLayout *timeLayout
	// isNginx is set for nginx's formats, which write a quote, a backslash or a byte outside printable ASCII as \xHH.
	isNginx bool
}

// textField is one operator of a format string.
type textField struct {
	// before and after are the literal texts on either side, up to the neighbouring operators.
	before, after string
	// numeric is set if the value must be digits or noValue. That tells one format's lines from another's.
	numeric bool
	// innerDelimiters is how many times the value itself has the text of after, as a time with a space in it does.
	innerDelimiters int
	// isTime is set for a time with a layout, which may have the text of before in it.
	isTime bool
	// takesRest is set for %REST_OF_LINE%, whose value can have any text.
	takesRest bool
	// isNginxUser is set for the user before nginx's [TIME]. The client chooses it, so it can have the text of after.
	isNginxUser bool
	feeds       []feed
}

// parseTextFormat reads an Envoy format string. feeds says which slots a field fills, by the field's name.
func parseTextFormat(text string, feeds map[string][]feed) (*textFormat, error) {
	text = strings.TrimSuffix(strings.TrimSpace(text), `\n`)
	text = strings.TrimSpace(text)
	operators := operatorPattern.FindAllStringSubmatch(text, -1)
	if len(operators) == 0 {
		return nil, errors.New("it has no operator, such as %START_TIME%")
	}

	literals := operatorPattern.Split(text, -1)
	format := &textFormat{isNginx: strings.Contains(text, nginxUserAndTime)}
	for i, operator := range operators {
		name := operatorFieldName(operator[1], operator[2])
		field := textField{
			before:    literals[i],
			after:     literals[i+1],
			numeric:   name == "response_code" || name == "duration" || strings.HasPrefix(name, "bytes_"),
			takesRest: name == "rest_of_line",
			feeds:     feeds[name],
		}
		field.isNginxUser = name == "remote_user" && format.isNginx
		if layout := operator[2]; name == "start_time" && layout != "" && format.timeLayout == nil {
			format.timeLayout = new(parseTimeLayout(layout))
			field.isTime = true
			field.innerDelimiters = format.timeLayout.count(field.after)
		}
		isLast := i == len(operators)-1
		if field.after == "" && !isLast {
			return nil, fmt.Errorf("nothing parts %s from the operator after it", operator[0])
		}
		format.fields = append(format.fields, field)
	}
	return format, nil
}

// operatorFieldName returns the name that a JSON log would have for an operator's field.
// For example, %REQ(:METHOD)% is "method", and %REQ(X-Api-Key)% is "header.x-api-key".
func operatorFieldName(operator, argument string) string {
	argument = strings.ToLower(argument)
	header, fallbackHeader, _ := strings.Cut(argument, "?")

	switch operator {
	case "REQ", "REQUEST_HEADER", "REQ_WITHOUT_QUERY":
		if fallbackHeader == ":path" { // As in X-ENVOY-ORIGINAL-PATH?:PATH.
			return "path"
		}
		if pseudoHeader, ok := strings.CutPrefix(header, ":"); ok {
			return pseudoHeader
		}
		return headerPrefix + header
	case "RESP", "RESPONSE_HEADER":
		return responsePrefix + header
	case "START_TIME", "PATH": // Their arguments only say how to write the value.
		return strings.ToLower(operator)
	}

	if argument == "" {
		return strings.ToLower(operator)
	}
	return strings.ToLower(operator) + "(" + argument + ")"
}

// appendValues appends a line's value for each field, and reports whether the line has this format.
func (f *textFormat) appendValues(values []string, line string) ([]string, bool) {
	rest, ok := strings.CutPrefix(line, f.fields[0].before)
	if !ok {
		return values, false
	}

	for i := range f.fields {
		field := &f.fields[i]
		var value string
		if i < len(f.fields)-1 {
			value, rest, ok = field.cutValue(rest)
		} else {
			value, ok = f.cutLastValue(rest)
		}
		if !ok || (field.numeric && !isNumberOrNoValue(value)) {
			return values, false
		}
		if f.isNginx && strings.Contains(value, `\x`) {
			value = nginxEscape.ReplaceAllStringFunc(value, decodeNginxEscape)
		}
		values = append(values, value)
	}
	return values, true
}

var nginxEscape = regexp.MustCompile(`\\x[0-9A-Fa-f]{2}`)

func decodeNginxEscape(escape string) string {
	decoded, _ := hex.DecodeString(escape[len(`\x`):]) // The pattern has matched only hex digits.
	return string(decoded)
}

// cutValue takes the field's value, and the text after it, from the start of text.
func (f *textField) cutValue(text string) (value, rest string, ok bool) {
	if f.isNginxUser {
		userAndTime, _, _ := strings.Cut(text, `] "`) // nginx escapes a quote in the user.
		end := strings.LastIndex(userAndTime, f.after)
		if end < 0 {
			return "", "", false
		}
		return text[:end], text[end+len(f.after):], true
	}

	rest = text
	for range f.innerDelimiters + 1 {
		_, rest, ok = strings.Cut(rest, f.after)
		if !ok {
			return "", "", false
		}
	}
	return text[:len(text)-len(rest)-len(f.after)], rest, true
}

// cutLastValue takes the last field's value from the rest of a line.
// It fails if the value holds one of the field's delimiters, since the line then has more fields than the format.
func (f *textFormat) cutLastValue(rest string) (string, bool) {
	field := &f.fields[len(f.fields)-1]
	value, ok := strings.CutSuffix(rest, field.after)
	if !ok || len(f.fields) == 1 || field.takesRest {
		return value, ok
	}
	hasDelimiter := (strings.Contains(value, field.before) && !field.isTime) ||
		(field.after != "" && strings.Contains(value, field.after))
	return value, !hasDelimiter
}

func isNumberOrNoValue(value string) bool {
	if value == noValue {
		return true
	}
	return value != "" && !strings.ContainsFunc(value, func(c rune) bool { return c < '0' || c > '9' })
}
