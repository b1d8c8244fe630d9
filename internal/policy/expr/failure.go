package expr

import (
	"errors"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/turnike/turnike/internal/model"
)

// UnknownError is the failure of an expression that reads what the limiter has not been told, such as a header that
// Envoy's config does not send, or a table that is not loaded. It quotes no client's text.
type UnknownError struct {
	// Kind is model.NoteFactNotSent, model.NoteTableNotLoaded or model.NoteRowMissing.
	Kind model.NoteKind
	// Fact describes the fact that was not sent, if that is the cause.
	Fact string
	// Cause and Remedy are for the operator to read: what is unknown, and what to do about it.
	Cause  string
	Remedy string
}

func (e UnknownError) Error() string { return e.Cause }

// ErrAmbiguousPath is the failure of a test that has one value for the request as it was sent, and another for the path
// or the method that an upstream may take it to have.
var ErrAmbiguousPath = errors.New("one of its tests depends on the path's letter case or suffix, or a method override")

// errFailed replaces every other failure, because cel-go's messages can quote a client's text.
var errFailed = errors.New("an expression failed")

// The failures that need no detail.
var (
	failUnavailable = types.NewErr("not known yet")
	failWrongType   = types.NewErr("the value is not of the declared type")
	failQuery       = types.NewErr("a parameter has two values, or is spelt in another way")
	failNoLength    = types.NewErr("the request has no Content-Length")

	failAmbiguousPath = types.WrapErr(ErrAmbiguousPath)
)

// factNotSent returns the failure of reading a fact that the proxy did not send, or that a recording lacks.
func factNotSent(fact model.Fact) ref.Val {
	return types.WrapErr(UnknownError{
		Kind:   model.NoteFactNotSent,
		Fact:   fact.String(),
		Cause:  "Envoy's config does not send " + fact.String(),
		Remedy: "use the config from `turnike envoy`",
	})
}

// textHidden returns the failure of a replayed expression that needs text which the recording hides.
func textHidden(cause string) ref.Val {
	return types.WrapErr(UnknownError{Kind: model.NoteFactNotSent, Cause: cause, Remedy: "record again under this policy"})
}

// tableNotLoaded returns the failure of reading a table that is not loaded, or a row that does not fit its table.
func tableNotLoaded(cause, remedy string) ref.Val {
	return types.WrapErr(UnknownError{Kind: model.NoteTableNotLoaded, Cause: cause, Remedy: remedy})
}

func isFailure(value ref.Val) bool {
	_, failed := value.(*types.Err)
	return failed
}

// safeError turns a failure into an error that is safe to log.
func safeError(failure *types.Err) error {
	if unknown, ok := errors.AsType[UnknownError](failure); ok {
		return unknown
	}
	if errors.Is(failure, ErrAmbiguousPath) {
		return ErrAmbiguousPath
	}
	return errFailed
}
