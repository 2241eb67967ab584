version: 1
name: default
workspace: "/tmp/golden/project"
