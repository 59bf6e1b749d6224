// Command which prints the path of each named program of package tools, fetching or building it first.
package main

import (
	"context"
	"fmt"
	"os"

	"example.com/registry/tests/tools"
)

func main() {
	for _, name := range os.Args[1:] {
		path, err := tools.Find(context.Background(), tools.Program(name))
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		fmt.Println(path)
	}
}
