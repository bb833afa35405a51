//go:build !unix

package state

import "errors"

type dirOwner struct{}

func otherOwnerOf(string) *dirOwner { return nil }

func (*dirOwner) takeOver(string) (func(), error) { return nil, errors.ErrUnsupported }
