// Checks a checkpoint, a tree and a proof with the libraries of Go's checksum database.
// Usage: KEY_FILE CHECKPOINT_FILE PROOF_FILE SEGMENT...
package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	verifier := must(note.NewVerifier(strings.TrimSpace(string(must(os.ReadFile(os.Args[1]))))))
	head := strings.Split(must(note.Open(must(os.ReadFile(os.Args[2])), note.VerifierList(verifier))).Text, "\n")

	var stored []tlog.Hash
	reader := tlog.HashReaderFunc(func(indexes []int64) (hashes []tlog.Hash, err error) {
		for _, index := range indexes {
			hashes = append(hashes, stored[index])
		}
		return
	})
	var size int64
	for _, segment := range os.Args[4:] {
		for _, line := range strings.Split(string(must(os.ReadFile(segment))), "\n") {
			if strings.HasPrefix(line, `{"v":`) {
				stored = append(stored, must(tlog.StoredHashes(size, []byte(line), reader))...)
				size++
			}
		}
	}
	root := must(tlog.TreeHash(size, reader))
	if fmt.Sprint(size) != head[1] || root.String() != head[2] {
		panic("the tree is not the checkpoint's")
	}

	var proof struct {
		Record string
		Index  int64
		Path   tlog.RecordProof
	}
	must(0, json.Unmarshal(must(os.ReadFile(os.Args[3])), &proof))
	must(0, tlog.CheckRecord(proof.Path, size, root, proof.Index, tlog.RecordHash([]byte(proof.Record))))
	fmt.Println(size, "records")
}
