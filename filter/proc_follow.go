package filter

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	procfilter "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_proc/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/turnike/turnike/descriptors"
	"github.com/turnike/turnike/internal/jsonstream"
	"github.com/turnike/turnike/internal/model"
)

// settleTimeout bounds the settling of a stream, which has no deadline of its own.
const settleTimeout = 10 * time.Second

// followsResponse reports whether a decided request's response must be seen: to settle the request, or to give the
// client headers that Envoy's config does not write.
func followsResponse(r *rpc) bool {
	d := &r.decision
	unwritten := func(h model.Header) bool { return !slices.Contains(r.call.Wiring.MetadataHeaders, h.Name) }
	return d.Allowed && (d.Receipt.AwaitsEnd() || lacksReceipt(r) || slices.ContainsFunc(d.Headers, unwritten))
}

// lacksReceipt reports whether a request must be settled from its own facts, because the store failed. A program that
// timed out may still have taken a slot.
func lacksReceipt(r *rpc) bool {
	d := &r.decision
	return d.StoreErr != nil && !d.Receipt.AwaitsEnd() && r.domain.Planner.Needs().ReportsLostDecisions
}

// follower answers the parts of a stream that come after the decision, and notes how the request ends.
type follower struct {
	// mu is held while a part is handled. Once stopped is set, the follower leaves the rpc alone.
	mu      sync.Mutex
	stopped bool
	r       *rpc
	// requestBody is how Envoy sends what is left of the request's body.
	requestBody procfilter.ProcessingMode_BodySendMode
	// body is nil unless the response's body is being read.
	body *jsonstream.Reader
}

// follow stays with an admitted request until its response ends, either side hangs up, or the server closes.
// It then settles the request.
func (s *server) follow(stream grpc.ServerStream, r *rpc) {
	f := &follower{r: r}
	if r.procPart.Phase == descriptors.RequestHeaders {
		f.requestBody = requestBodyMode(r)
	}
	s.dropLargeBody(r)

	// Only returning from the handler ends a stream cleanly, so the handler cannot be the one that waits for parts.
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		defer s.logFault()
		f.answerParts(stream)
	}()
	select {
	case <-ended:
	case <-s.Closing:
	}
	f.mu.Lock()
	f.stopped = true
	f.mu.Unlock()

	s.settleStream(stream.Context(), r)
}

// dropLargeBody lets go of a decided request's body, since its stream can last for minutes. A request that lacks a
// receipt is settled from its body, so it keeps that, and its room in the budget.
func (s *server) dropLargeBody(r *rpc) {
	if r.message.size() <= maxPooledMessage {
		return
	}
	r.message, r.procPart, r.answer = received{}, descriptors.Part{}, answer{}
	r.decision.UpstreamBody = ""
	if !lacksReceipt(r) {
		r.call.Request.Body.Text = ""
		s.releaseBody(r)
	}
}

func (s *server) logFault() {
	if fault := recover(); fault != nil {
		s.Log.Error("a stream met a fault in Turnike", zap.Any("fault", fault), zap.Stack("stack"))
	}
}

// answerParts returns when there is no more to see. It does not count as a call in progress, since it mostly waits.
func (f *follower) answerParts(stream grpc.ServerStream) {
	// The codec decodes into an rpc, and f.r may be in other hands by the time that a part arrives.
	next := &rpc{protocol: procProtocol}
	for more := true; more; {
		next.resetAnswer()
		if stream.RecvMsg(next) != nil || next.message.err != nil || next.procPart.Phase == 0 {
			return
		}
		more = f.handle(&next.procPart, &next.answer)
		if len(next.answer.bytes) == 0 || stream.SendMsg(&next.answer) != nil {
			return
		}
	}
}

// handle writes the answer to a part, unless the follower has been stopped. It reports whether to wait for another.
func (f *follower) handle(part *descriptors.Part, a *answer) (more bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.stopped {
		return false
	}

	r := f.r
	switch part.Phase {
	case descriptors.ResponseHeaders:
		r.call.ReadResponseHeaders(part)
		a.writeResponseHeaders(r.domain.Planner.Needs(), r.decision.Headers)
		if paths := r.decision.Receipt.ResponsePaths; len(paths) > 0 && r.call.Outcome.Status != 0 {
			f.body = jsonstream.NewReader(paths)
			streamed := procfilter.ProcessingMode_STREAMED
			a.writeModeOverride(wanted{requestBody: f.requestBody, responseBody: streamed, response: true})
		}
		return !part.Last && (r.decision.Receipt.AwaitsEnd() || lacksReceipt(r))
	case descriptors.ResponseBody, descriptors.ResponseTrailers:
		f.readResponseBody(part)
		r.call.ReadTrailers(part.Headers)
		a.writeUnchanged(part.Phase)
		return !part.Last
	default:
		r.call.Outcome.BytesReceived += int64(len(part.Body))
		a.writeUnchanged(part.Phase)
		return true
	}
}

// readResponseBody gives the outcome its values once the body has ended. Until then they may be running totals, which
// a client could keep low by hanging up.
func (f *follower) readResponseBody(part *descriptors.Part) {
	if f.body == nil {
		return
	}
	f.body.Write(part.Body)
	if part.Last {
		f.r.call.Outcome.Values = f.body.End()
	}
}

// settleStream settles a request whose stream has ended. The engine logs a failure, and there is nobody else to tell.
func (s *server) settleStream(ctx context.Context, r *rpc) {
	receipt, outcome := &r.decision.Receipt, &r.call.Outcome
	isDue := receipt.AwaitsEnd() && receipt.MinStatus <= outcome.Status && outcome.Status <= receipt.MaxStatus
	if !isDue && !lacksReceipt(r) {
		return
	}

	s.Intake.callStarted()
	defer s.Intake.callEnded()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), settleTimeout)
	defer cancel()
	r.call.EndStream()
	if isDue {
		_ = r.domain.Settle(ctx, receipt.Data, outcome, s.Now())
	} else {
		_ = r.domain.SettleLostDecision(ctx, &r.call.Request, outcome, s.Now())
	}
}

// unlessHungUp returns nil for the error of a stream that Envoy has ended, as it does when a client hangs up.
func unlessHungUp(err error) error {
	if errors.Is(err, io.EOF) || status.Code(err) == codes.Canceled {
		return nil
	}
	return err
}
