package model

// BodyValue is what a policy reads at one path of a response's body. The zero BodyValue is a value that is absent.
// Its JSON names are part of the format of recordings.
type BodyValue struct {
	// Path is keys joined by dots, or empty for the whole body.
	Path string `json:"path"`
	// JSON is a number, a string or a bool as it was written. An object is {}, a list is [], and a string that was too
	// long to keep is "".
	JSON string `json:"json"`
	// Bytes is the size of the value as it was written, and Items the number of items in a list.
	Bytes int `json:"bytes"`
	Items int `json:"items,omitzero"`
}

// FindValue returns the value at a path.
func FindValue(values []BodyValue, path string) BodyValue {
	for _, value := range values {
		if value.Path == path {
			return value
		}
	}
	return BodyValue{}
}

// JoinPath returns the path of a key in the object at another path.
func JoinPath(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}
