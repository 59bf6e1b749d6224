package wake

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var quiet, signal Signal
		before := signal.Next()
		signal.Fire()
		assert.True(t, Wait(t.Context(), time.Hour, quiet.Next(), nil, before), "a change before the wait is not missed")

		start := time.Now()
		assert.False(t, Wait(t.Context(), time.Minute, signal.Next()), "nor is it seen twice")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		assert.False(t, Wait(ctx, time.Hour))
		assert.Equal(t, time.Minute+time.Second, time.Since(start))
	})
}
