package envoy

import (
	"maps"
	"strings"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	streamv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/stream/v3"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/turnike/turnike/descriptors"
	"github.com/turnike/turnike/internal/model"
)

// accessLog prints a line of JSON for each request. It leaves out the path and the headers, which can hold
// credentials.
func (c *filterChain) accessLog() *accesslogv3.AccessLog {
	formats := c.accessLogFields()
	if c.gateway.ReplayLog {
		maps.Copy(formats, c.replayLogFields())
	}

	line := &structpb.Struct{Fields: map[string]*structpb.Value{}}
	for field, format := range formats {
		line.Fields[field] = structpb.NewStringValue(format)
	}
	logFormat := &corev3.SubstitutionFormatString{Format: &corev3.SubstitutionFormatString_JsonFormat{JsonFormat: line}}
	stdout := &streamv3.StdoutAccessLog{AccessLogFormat: &streamv3.StdoutAccessLog_LogFormat{LogFormat: logFormat}}
	return &accesslogv3.AccessLog{
		Name:       "envoy.access_loggers.stdout",
		ConfigType: &accesslogv3.AccessLog_TypedConfig{TypedConfig: c.typedConfig(stdout)},
	}
}

// accessLogFields returns the format string of each field that every access log has.
func (c *filterChain) accessLogFields() map[string]string {
	answer := c.answerNamespace()
	return map[string]string{
		"time":        "%START_TIME%",
		"request_id":  "%REQ(x-request-id)%",
		"client":      "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%",
		"method":      "%REQ(:method)%",
		"host":        "%REQ(:authority)%",
		"status":      "%RESPONSE_CODE%",
		"flags":       "%RESPONSE_FLAGS%",
		"duration_ms": "%DURATION%",
		"limit":       metadataFormat(answer, descriptors.LimitKey),
		"caller":      metadataFormat(answer, descriptors.CallerKey),
		"refused_by":  metadataFormat(answer, descriptors.RefusedByKey),
		"shadowed":    metadataFormat(answer, descriptors.ShadowedKey),
	}
}

// replayLogFields returns the format string of each further field that replay needs.
func (c *filterChain) replayLogFields() map[string]string {
	formats := map[string]string{
		descriptors.RequestKey:  metadataFormat(c.answerNamespace(), descriptors.RequestKey),
		"response_code_details": "%RESPONSE_CODE_DETAILS%",
		"bytes_received":        "%BYTES_RECEIVED%",
	}
	for _, wiring := range c.wirings {
		for _, name := range wiring.Names(model.FactResponseHeader) {
			switch {
			case model.IsCredentialName(name) || strings.Contains(name, "%"):
				// Envoy would log a credential in the clear, and a percent sign would break the format string.
			case name == model.GRPCStatusHeader:
				formats["response."+name] = metadataFormat(descriptors.Namespace, grpcStatusKey)
			default:
				formats["response."+name] = "%RESP(" + name + ")%"
			}
		}
	}
	return formats
}
