package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestMistypedAddressesAreAskedAgain(t *testing.T) {
	assert.False(t, isWellFormed("subnet", "10.0.0.0/33"))
	assert.False(t, isWellFormed("subnet", "10.0.0.0"))
	assert.False(t, isWellFormed("vip", "10.0.0"))
	assert.True(t, isWellFormed("gateway", "10.0.0.1"))
	assert.True(t, isWellFormed("hosts", "pve1 pve2"))
}
