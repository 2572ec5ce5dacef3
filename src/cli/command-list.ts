import type { Command } from 'commander';

/** Each file of `commands/` gives its command arguments, flags, examples and an action. */
type Load = () => Promise<{ define(command: Command, loadWholeProgram: () => Promise<Command>): void }>;

/** A command with no summary is not listed in the help. */
type Listing = readonly [name: string, summary: string, load: Load];

/** By their headings in the help, in its order. */
export const COMMAND_GROUPS: Readonly<Record<string, readonly Listing[]>> = {
  'Everyday commands:': [
    ['doctor', 'find out why access fails, and repair it', () => import('./commands/doctor.js')],
    ['list', 'show how each context logs in, and until when', () => import('./commands/list.js')],
    ['whoami', 'show your identity in the cluster', () => import('./commands/whoami.js')],
    ['login', 'log in, or add a context for single sign-on or from a file', () => import('./commands/login.js')],
    ['logout', 'revoke and forget a login', () => import('./commands/logout.js')],
    ['renew', 'replace a certificate or an issued token before it expires', () => import('./commands/renew.js')],
    ['run', 'run a program or an AI agent, within limits that you set', () => import('./commands/run.js')],
    ['approve', 'answer the requests that --ask or a guard holds', () => import('./commands/approve.js')],
    ['agent', 'keep logins fresh in the background, and guard a context', () => import('./commands/agent.js')],
    ['request', 'send one request to the API server', () => import('./commands/request.js')],
    ['completion', 'print a completion script for a shell', () => import('./commands/completion.js')],
  ],
  'Commands for administrators:': [
    ['issue', 'give a service account, a user or the API server a login', () => import('./commands/issue.js')],
    ['new', 'write a kubeconfig from files, or for single sign-on', () => import('./commands/new.js')],
    ['link', 'give an operator a self-renewing login to a remote cluster', () => import('./commands/link.js')],
  ],
  'Commands that programs call:': [
    ['get-token', 'the exec plugin, for single sign-on, CI jobs and clouds', () => import('./commands/get-token.js')],
    // A stanza that ran `kubectl oidc-login get-token` keeps its arguments.
    ['oidc-login', '', () => import('./commands/get-token.js')],
    ['controller', "renew the links' tokens, in the cluster", () => import('./commands/controller.js')],
    ['complete', '', () => import('./commands/complete.js')],
  ],
};

export const COMMANDS: readonly Listing[] = Object.values(COMMAND_GROUPS).flat();
