# The Slack app. `sayso init` gives a link that creates it from this file.
display_information:
  name: Sayso
  description: A coding agent that changes nothing without your say-so, and keeps signed receipts.
  background_color: "#14323c"
features:
  bot_user:
    display_name: sayso
    always_online: true
  app_home:
    home_tab_enabled: true
    messages_tab_enabled: true
    messages_tab_read_only_enabled: false
oauth_config:
  scopes:
    bot:
      - app_mentions:read
      - channels:history
      - channels:read
      - chat:write
      - files:read
      - files:write
      - groups:history
      - groups:read
      - im:history
      - im:read
      - mpim:history
      - mpim:read
      - reactions:write
      - usergroups:read
      - users:read
settings:
  # For HTTP events, set this to false, and give `event_subscriptions` and `interactivity`
  # a `request_url` of https://YOUR-HOST/slack/events.
  socket_mode_enabled: true
  interactivity:
    is_enabled: true
  event_subscriptions:
    bot_events:
      - app_home_opened
      - app_mention
      - message.im
      - message.mpim
