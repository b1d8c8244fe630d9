package expr

import (
	"strconv"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"golang.org/x/net/http/httpguts"

	"github.com/turnike/turnike/internal/model"
)

// This file has the built-in variables of the Settling stage. builtInVariables gives them their names.

func readStatus(f *Frame) ref.Val        { return types.Int(f.Status) }
func readBytesReceived(f *Frame) ref.Val { return types.Int(f.Outcome.BytesReceived) }
func readCost(f *Frame) ref.Val          { return types.Int(f.Cost) }

// needingOutcome makes a read fail in a frame that knows only the response's status.
func needingOutcome(read evalFunc) evalFunc {
	return func(f *Frame) ref.Val {
		if f.Outcome == nil {
			return failUnavailable
		}
		return read(f)
	}
}

// responseHeader compiles response.headers.NAME.
func (c *compiler) responseHeader(name string) *Expr {
	if !httpguts.ValidHeaderFieldName(name) {
		return c.invalidHeaderName(name)
	}
	name = strings.ToLower(name)
	c.responseFacts = append(c.responseFacts, c.env.Need(model.FactResponseHeader, name))

	read := func(f *Frame) ref.Val { return stringVal(f.Outcome.Headers.Get(name)) }
	origin := Origin{FromClient: true, ResponseHeaders: []string{name}} // The upstream may echo or issue a credential.
	return c.readFrame(origin, needingOutcome(read))
}

// grpcStatus compiles response.grpc_status. It is 0 for a response that has none, so that a client cannot earn the
// refund of a failed call by hanging up before the trailers.
func (c *compiler) grpcStatus() *Expr {
	c.responseFacts = append(c.responseFacts, c.env.Need(model.FactResponseHeader, model.GRPCStatusHeader))

	read := func(f *Frame) ref.Val {
		code, err := strconv.Atoi(f.Outcome.Headers.Get(model.GRPCStatusHeader))
		if err != nil {
			return types.IntZero
		}
		return types.Int(code)
	}
	return c.readFrame(Origin{}, needingOutcome(read))
}

// responseDuration compiles response.duration, the milliseconds from a request's admission to its end.
func (c *compiler) responseDuration() *Expr {
	c.carried.Start = true

	read := func(f *Frame) ref.Val {
		if f.Admission == nil {
			return types.IntZero // The policy refused the request itself, which takes no time.
		}
		return types.Int(f.Admission.Since)
	}
	return c.readFrame(Origin{}, needingOutcome(read))
}

// bytesReceived compiles response.bytes_received.
func (c *compiler) bytesReceived() *Expr {
	c.dependsOn.BytesReceived = true
	return c.readFrame(Origin{}, needingOutcome(readBytesReceived))
}
