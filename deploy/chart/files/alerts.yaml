# Written by `npx vitest run test/release/chart-files -u`. Do not edit.
groups:
  - name: kubecred
    rules:
      - alert: KubecredTokenExpiring
        expr: kubecred_link_token_expiry_seconds < kubecred_link_token_lifetime_seconds / 4
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: The token in {{ $labels.target }} has {{ $value | humanizeDuration }} left
          description: Link {{ $labels.link }} has not been renewed. `kubecred link list` names the cause.
      - alert: KubecredLinkStopped
        expr: kubecred_link_healthy == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Link {{ $labels.link }} is not healthy
          description: "`kubecred link list --reported` names the cause."
      - alert: KubecredRecordMissing
        expr: kubecred_link_healthy == 0 and on (link) kubecred_link_problem{code="link-record-missing"}
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Link {{ $labels.link }} has no record, so nothing renews its tokens
          description: "`kubecred link apply -f FILE` restores it."
      - alert: KubecredLinkDeleted
        expr: kubecred_link_problem{code="link-deleted"}
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: The Link {{ $labels.link }} was deleted. Its tokens are not renewed, and its access is not revoked
          description: "`kubecred link remove {{ $labels.link }}` revokes it. Applying the Link again resumes it."
      - alert: KubecredNoLeader
        expr: absent(kubecred_controller_leader == 1)
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: No kubecred controller is renewing tokens
