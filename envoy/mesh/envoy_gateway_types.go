package mesh

// These types have the fields of Envoy Gateway's EnvoyExtensionPolicy that are used here.
type (
	extensionPolicySpec struct {
		TargetRefs []objectRef   `json:"targetRefs"`
		ExtProc    []extProcSpec `json:"extProc"`
	}
	extProcSpec struct {
		BackendRefs    []objectRef `json:"backendRefs"`
		MessageTimeout string      `json:"messageTimeout"`
		FailOpen       bool        `json:"failOpen"`
		StatusOnError  int         `json:"statusOnError,omitzero"`
		ProcessingMode struct {
			AllowModeOverride bool           `json:"allowModeOverride"`
			Request           processingSpec `json:"request"`
			Response          processingSpec `json:"response"`
		} `json:"processingMode"`
		Metadata struct {
			AccessibleNamespaces []string `json:"accessibleNamespaces"`
		} `json:"metadata,omitzero"`
		BackendSettings backendSettings `json:"backendSettings"`
	}
	processingSpec struct {
		Attributes []string `json:"attributes"`
		Body       string   `json:"body,omitzero"`
	}
	backendSettings struct {
		CircuitBreaker circuitBreakerSpec `json:"circuitBreaker"`
		HealthCheck    struct {
			Active         activeCheckSpec `json:"active"`
			PanicThreshold int             `json:"panicThreshold"`
		} `json:"healthCheck"`
		HTTP2 struct {
			ConnectionKeepalive struct {
				Interval string `json:"interval"`
				Timeout  string `json:"timeout"`
			} `json:"connectionKeepalive"`
		} `json:"http2"`
		Retry retrySpec `json:"retry"`
	}
	circuitBreakerSpec struct {
		MaxConnections      int `json:"maxConnections"`
		MaxPendingRequests  int `json:"maxPendingRequests"`
		MaxParallelRequests int `json:"maxParallelRequests"`
		MaxParallelRetries  int `json:"maxParallelRetries"`
	}
	activeCheckSpec struct {
		Type               string `json:"type"`
		Timeout            string `json:"timeout"`
		Interval           string `json:"interval"`
		UnhealthyThreshold uint32 `json:"unhealthyThreshold"`
		HealthyThreshold   uint32 `json:"healthyThreshold"`
	}
	retrySpec struct {
		NumRetries int `json:"numRetries"`
		RetryOn    struct {
			Triggers []string `json:"triggers"`
		} `json:"retryOn"`
		PerRetry struct {
			BackOff struct {
				BaseInterval string `json:"baseInterval"`
				MaxInterval  string `json:"maxInterval"`
			} `json:"backOff"`
		} `json:"perRetry"`
	}
)

// These types are for the resources that go with it: a ClientTrafficPolicy, a Backend and a ReferenceGrant.
type (
	clientPolicySpec struct {
		TargetRefs []objectRef `json:"targetRefs"`
		Connection struct {
			BufferLimit int `json:"bufferLimit"`
		} `json:"connection,omitzero"`
		HTTP2 struct {
			InitialStreamWindowSize int `json:"initialStreamWindowSize"`
		} `json:"http2,omitzero"`
		Headers struct {
			Early struct {
				Remove []string `json:"remove"`
			} `json:"earlyRequestHeaders"`
		} `json:"headers,omitzero"`
	}
	backendSpec struct {
		Endpoints []backendEndpoint `json:"endpoints"`
	}
	backendEndpoint struct {
		FQDN hostAndPort `json:"fqdn,omitzero"`
		IP   hostAndPort `json:"ip,omitzero"`
	}
	hostAndPort struct {
		Hostname string `json:"hostname,omitzero"`
		Address  string `json:"address,omitzero"`
		Port     uint16 `json:"port"`
	}
	referenceGrantSpec struct {
		From []objectRef `json:"from"`
		To   []objectRef `json:"to"`
	}
)
