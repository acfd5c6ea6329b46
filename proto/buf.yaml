version: v2
lint:
  use:
    - STANDARD
    - COMMENT_SERVICE
    - COMMENT_RPC
    - COMMENT_MESSAGE
    - COMMENT_ENUM
breaking:
  use:
    - FILE
  # Only the fleet's own services use this package. scripts/breaking.sh checks that its messages still decode.
  ignore:
    - custody/fleet
