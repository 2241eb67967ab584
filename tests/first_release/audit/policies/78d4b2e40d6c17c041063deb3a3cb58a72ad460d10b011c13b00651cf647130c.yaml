version: 1
workspace: work
