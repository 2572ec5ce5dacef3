import type { Command } from 'commander';

/** Each file of `commands/` gives its command arguments, flags, examples and an action. */
type Load = () => Promise<{ define(command: Command, loadWholeProgram: () => Promise<Command>): void }>;

/** A command with no summary is not listed in the help. */
export const COMMANDS: readonly (readonly [name: string, summary: string, load: Load])[] = [
  ['login', 'log in, or add a context with single sign-on', () => import('./commands/login.js')],
  ['logout', 'revoke and forget a login', () => import('./commands/logout.js')],
  ['whoami', 'show your identity in the cluster', () => import('./commands/whoami.js')],
  ['list', 'show how each context logs in, and until when', () => import('./commands/list.js')],
  ['doctor', 'find out why access fails, and repair it', () => import('./commands/doctor.js')],
  ['renew', 'replace a client certificate or an issued token before it expires', () => import('./commands/renew.js')],
  ['request', 'send one request to the API server', () => import('./commands/request.js')],
  ['run', 'run a confined program with a kubeconfig that needs no plugin', () => import('./commands/run.js')],
  ['approve', 'answer the requests that --ask or a guard holds', () => import('./commands/approve.js')],
  ['agent', 'keep logins warm in the background, for every context', () => import('./commands/agent.js')],
  ['issue', 'give a service account, a user or the API server a login', () => import('./commands/issue.js')],
  ['new', 'write a kubeconfig from an address and files', () => import('./commands/new.js')],
  ['link', 'give an operator a self-renewing login to a remote cluster', () => import('./commands/link.js')],
  ['controller', "renew the links' tokens", () => import('./commands/controller.js')],
  ['get-token', 'the exec plugin, for single sign-on and EKS', () => import('./commands/get-token.js')],
  // A stanza that ran `kubectl oidc-login get-token` keeps its arguments.
  ['oidc-login', '', () => import('./commands/get-token.js')],
  ['completion', 'print a completion script for a shell', () => import('./commands/completion.js')],
  ['complete', '', () => import('./commands/complete.js')],
];
