export const gatewayCodes = {
  'gateway-secret-invalid': 'A request to the gateway came with no secret, or with that of another context or run.',
  'gateway-credential-refused': 'A request to the gateway presented a client certificate of its own.',
  'gateway-request-invalid': 'A request to the gateway could lead outside its cluster, or reveal the credential.',
  'gateway-impersonation-refused': 'A request asked to impersonate, through a context that impersonates already.',
  'gateway-cannot-listen': 'No port could be opened on 127.0.0.1, or on the address given to --listen.',
  'gateway-marker-invalid': 'A kubeconfig written by run or the agent does not lead back to the original cluster.',
  'folder-unsafe': 'A folder for secrets belongs to another user, is open to others, or is a symbolic link.',
  'command-not-found': 'The command given to run does not exist.',
  'command-not-executable': 'The command given to run cannot be started.',
  'token-life-too-short': 'Under run --files, a token expires sooner than a program reads its replacement.',
  'certificate-life-too-short':
    'Under run --files, a client certificate expires sooner than a program reads its replacement.',
  'agent-not-running': 'The agent is not running.',
  'agent-already-running': 'Another agent is running for this user.',
  'agent-unresponsive': 'The agent is running, or was started, but does not answer.',
  'agent-version-mismatch': 'The running agent, or its stored state, is from another version of kubecred.',
  'agent-environment-differs': 'The agent has restarted without variables that an app logs in with.',
  'agent-sources-differ': 'The shell names a kubeconfig that the agent does not follow.',
  'agent-write-failed': "What a tool wrote to the agent's kubeconfig cannot be written to your own.",
  'agent-edits-conflict': "The same value was changed at once in your kubeconfig and in the agent's.",
  'agent-kubeconfig-outdated': "A command read the agent's kubeconfig just before its context or namespace changed.",
  'agent-changes-discarded':
    "An app's or a limited shell's kubeconfig was changed, other than in its context or namespace.",
  'agent-app-kubeconfig-changed':
    "An app's kubeconfig holds something that the agent did not write, so it is not used.",
  'agent-login-waiting': 'A login in the agent has not finished, and may be waiting for a person.',
  'agent-too-many-contexts': 'The kubeconfig has more contexts than the agent serves.',
} as const;
