package wait

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestUntilOvershootsByLittle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		assert.NoError(t, Until(t.Context(), time.Hour, "it", func(context.Context) error {
			if time.Since(start) < time.Minute {
				return errors.New("not yet")
			}
			return nil
		}))
		assert.Less(t, time.Since(start), 62*time.Second)
	})
}

func TestTimeoutKeepsTheLastWholeAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tries := 0
		err := Until(t.Context(), time.Minute, "etcd", func(ctx context.Context) error {
			if tries++; tries < 3 {
				return errors.New("no leader")
			}
			<-ctx.Done()
			return ctx.Err()
		})
		assert.EqualError(t, err, "timed out after 1m0s waiting for etcd; last seen: no leader")
	})
}

func TestFinalErrorsAndCancellationEndTheWait(t *testing.T) {
	cause := errors.New("cause")
	assert.Equal(t, cause, Until(t.Context(), time.Hour, "it", func(context.Context) error { return Final(cause) }))

	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(cause)
	assert.ErrorIs(t, Until(ctx, time.Hour, "it", func(context.Context) error { return errors.New("not yet") }), cause)
}
