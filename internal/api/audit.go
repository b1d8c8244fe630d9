package api

import (
	"crypto/sha256"
	"encoding/hex"
	"regexp"

	"go.uber.org/zap"

	"github.com/turnike/turnike/internal/api/auth"
)

// addAudit adds details to the line that the audit log will have for this call.
func (c *call) addAudit(fields ...zap.Field) {
	c.auditFields = append(c.auditFields, fields...)
}

// logWrite logs a write by an operator, whether it succeeded or not. err is the result of its handler.
func (s *server) logWrite(action string, client auth.Grant, details []zap.Field, err error) {
	fields := []zap.Field{zap.String("action", action), zap.String("by", client.Name)}
	switch {
	case err == nil:
		fields = append(fields, zap.String("result", "ok"))
		fields = append(fields, details...)
	case isStoreFailure(err):
		// The write, or a part of it, may have been made, so its details matter.
		fields = append(fields, zap.String("result", codeStoreUnavailable), zap.Error(err))
		fields = append(fields, details...)
	default:
		// The call was wrong, so any of its arguments may be a misplaced credential. None is logged.
		fields = append(fields, zap.String("result", problemOf(err).Code))
	}
	s.Audit.Info("operator write", fields...)
}

var sha256Pattern = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)

// hashedField returns a log field for a caller or a row's id, with each value written as sha256:HEX.
// Any of them may be a credential, if only by mistake. A value that is empty or already has that form is kept.
func hashedField(key string, values ...string) zap.Field {
	hashed := make([]string, len(values))
	for i, value := range values {
		if value == "" || sha256Pattern.MatchString(value) {
			hashed[i] = value
			continue
		}
		digest := sha256.Sum256([]byte(value))
		hashed[i] = "sha256:" + hex.EncodeToString(digest[:])
	}
	return zap.Strings(key, hashed)
}
