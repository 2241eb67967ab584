# Provider tokens are found by Kingfisher's catalog (github.com/mongodb/kingfisher), which providers.py adapts:
# no rule waits for a partner id or a file name, and a token may end at any punctuation.

# Rules that are not loaded. Each entry is a regular expression for a whole rule id.
leave_out:
  # Ids and public keys, which open nothing.
  - '.*-(client-id|access-id|api-id)'
  - '.*-(pub-key|pub-api-key|public-key)|posthog-project-api-key'
  # Without their partner, these say nothing of a provider: "key = <30 characters>", "wizard", "sandbox".
  - 'alibaba-.*|ovh-.*|polymarket-api-key|wiz-.*|miro-client-secret|lark-.*|box-.*|dropbox-api-token'
  - 'azure-storage-account-key|cloudinary-api-secret'
  # These report more than the value, or report templates. shapes.yaml and names.yaml do their work.
  - 'private-key|gcp-service-account|gcp-application-default-credentials|kubernetes-secret-yaml|jwt-base64'
  - 'generic-credential-uri|mongodb-connection-string|azure-servicebus-connection-string|gitlab-session-cookie'
  - 'curl-auth-.*|hashicorp-tf-password|nuget-config-password'
  - '(bitbucket|codecatalyst|codecommit)credentials'
