// Package errlist collects what is wrong with a user's input, so that one run names all of it.
package errlist

import (
	"errors"
	"fmt"
)

// List is a list of mistakes. The zero value is empty.
type List []error

// Add records a mistake. Its arguments are those of fmt.Errorf.
func (l *List) Add(format string, args ...any) {
	*l = append(*l, fmt.Errorf(format, args...))
}

// Require records a mistake unless ok is true.
func (l *List) Require(ok bool, format string, args ...any) {
	if !ok {
		l.Add(format, args...)
	}
}

// Err returns all the mistakes as one error, or nil if there is none.
func (l *List) Err() error {
	return errors.Join(*l...)
}
