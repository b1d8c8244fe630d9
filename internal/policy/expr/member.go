package expr

import (
	"slices"
	"strings"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/expr/library"
)

// A member is what a container holds under a key: a table's row, a row's field, a header, a key of a JSON object, or an
// item of a list or a map. CEL has six ways to write the access to one, and they all come to compiler.member.

// accessMode is what an expression asks about a member.
type accessMode uint8

const (
	asValue    accessMode = iota // a.b and a[b]
	asPresence                   // has(a.b) and b in a
	asOptional                   // a.?b and a[?b]
)

// result returns what an access gives. For a member that is not present, value is what it reads as: mostly a zero
// value, but a failure for an item of a list or a map. A member that is present and cannot be read fails in any mode.
func (mode accessMode) result(value ref.Val, present bool) ref.Val {
	switch {
	case mode == asValue, present && isFailure(value):
		return value
	case mode == asPresence:
		return types.Bool(present)
	case present:
		return types.OptionalOf(value)
	default:
		return types.OptionalNone
	}
}

// memberReader reads one member of a container, for accessMode.result.
type memberReader func(container, key ref.Val) (value ref.Val, present bool)

// selection compiles a.b or has(a.b).
func (c *compiler) selection(node ast.Expr) *Expr {
	selection := node.AsSelect()
	mode := asValue
	if selection.IsTestOnly() {
		mode = asPresence
	}
	return c.member(node, selection.Operand(), constant(types.String(selection.FieldName())), mode)
}

// member compiles node, which accesses the member of a container under a key.
func (c *compiler) member(node, containerNode ast.Expr, key *Expr, mode accessMode) *Expr {
	if key == nil {
		return nil
	}
	c.env.mentions.addQuestion(key.Origin, key)
	if containerNode.Kind() == ast.IdentKind {
		v, ok := c.resolve(containerNode)
		if !ok {
			return nil
		}
		if v.table != nil {
			if !v.table.Secret && key.Credential {
				return c.fail("give the table `secret: true`, so that its ids are kept only as hashes; "+
					"see CHANGELOG.md if it has rows",
					"a credential is looked up in `%s`, which is not secret", v.table.Name)
			}
			return c.row(v.table, c.replayableRowID(node, v.table, key), mode)
		}
		if v.compileMember != nil {
			member := c.namedMember(v, key, mode)
			if member != nil && member.FromClient {
				member.Credential = isCredentialMember(containerNode.AsIdent(), library.TextOf(key.constant))
			}
			return member
		}
	}

	container := c.compile(containerNode)
	if container == nil {
		return nil
	}
	if container.typ.Kind() == types.MapKind && !c.checkItems(key, container) {
		return nil
	}
	read := c.readerFor(container, key)
	table := c.env.tableOf(valueType(container.typ).TypeName())
	var member *Expr
	switch {
	case container.Is(Optional):
		member = memberOfOptional(container, key, read, mode)
	case table != nil:
		member = memberOfRow(table, container, key, read, mode)
	default:
		member = binary(container, key, func(container, key ref.Val) ref.Val {
			return mode.result(read(container, key))
		})
		if container.typ.Kind() == types.MapKind {
			member = c.guardMapKey(node, container, key, member)
		}
	}
	if table != nil && mode != asPresence {
		member.Column = Column{Table: table, Field: library.TextOf(key.constant)}
		c.columns = append(c.columns, member.Column)
	}
	return member
}

// namedMember compiles a member of a variable such as headers, whose members the proxy sends one by one.
func (c *compiler) namedMember(v variable, key *Expr, mode accessMode) *Expr {
	name, isConstant := key.constant.(types.String)
	if !isConstant {
		return c.fail("write the key out in quotes", "Envoy must be told what to send, so this key must be a constant")
	}
	return v.compileMember(c, string(name), mode)
}

// readerFor returns the reader that suits a container's type. It also adds to the container's origin what the key
// tells about the member, since the member takes its origin from there.
func (c *compiler) readerFor(container, key *Expr) memberReader {
	typeName := valueType(container.typ).TypeName()
	constantKey, _ := key.constant.(types.String) // Rows and JSON are read only after a dot, so their keys are constants.
	field := string(constantKey)

	if table := c.env.tableOf(typeName); table != nil {
		readsID := fieldIndex(table, field) < 0
		container.SecretID = table.Secret && readsID
		return rowFieldReader(table, field)
	}

	if typeName == library.JSONType.TypeName() && len(container.ResponsePaths) > 0 {
		return c.responseMemberReader(container, field)
	}
	c.env.CanFail = true
	if typeName == library.JSONType.TypeName() {
		member := jsonMember{parents: strings.Join(container.Keys, "."), key: field}
		container.Credential = model.IsCredentialName(field)
		container.Keys = append(slices.Clip(container.Keys), field)
		c.env.mentions.jsonKeys[field] = true
		return c.env.jsonMemberReader(member)
	}
	return readItem
}

// readItem is the memberReader for lists and maps.
func readItem(collection, key ref.Val) (value ref.Val, present bool) {
	value = collection.(traits.Indexer).Get(key)
	return value, !isFailure(value)
}

// memberOfOptional accesses a member of the container in an optional. The member is then optional too, so
// users[?id].plan has no value for an unknown id.
func memberOfOptional(container, key *Expr, read memberReader, mode accessMode) *Expr {
	if mode == asValue {
		mode = asOptional
	}
	return binary(container, key, func(container, key ref.Val) ref.Val {
		optional, ok := container.(*types.Optional)
		if !ok || !optional.HasValue() {
			return mode.result(nil, false)
		}
		return mode.result(read(optional.GetValue(), key))
	})
}

// jsonMember is a key of an object, and the keys that lead to that object: body.a.b.c is {"a.b", "c"}.
type jsonMember struct{ parents, key string }

// jsonMemberReader returns the reader of one key of an object.
func (e *Env) jsonMemberReader(member jsonMember) memberReader {
	e.jsonMembers[member] = true
	isKnown := func(key string) bool { return e.jsonMembers[jsonMember{member.parents, key}] }
	return func(container, _ ref.Val) (ref.Val, bool) {
		object, _ := container.(library.JSON)
		return object.Member(member.key, e.LastKeyCounts, isKnown)
	}
}
