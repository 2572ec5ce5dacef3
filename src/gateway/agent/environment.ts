import type { Host } from '../../core/host.js';

type Env = Host['env'];

// The variables by which the common plugins choose an account, a profile or a folder of settings.
const SELECTS_IDENTITY =
  /^(?:(?:AWS|CLOUDSDK|GOOGLE|GCLOUD|AZURE|AAD|ARM|DIGITALOCEAN|OCI|TELEPORT|RANCHER|VAULT|PINNIPED|KUBELOGIN|ALIBABA_CLOUD|IBMCLOUD|SCW|YC|OS)_.*|HOME|XDG_CONFIG_HOME|KRB5CCNAME)$/;
const COSMETIC = /_(?:PAGER|AUTO_PROMPT|DEFAULT_OUTPUT|PYTHON|ACTIVITY_MODE)$/;
// How a plugin reaches the person at this terminal.
const OF_THE_TERMINAL =
  /^(?:TERM|COLORTERM|COLUMNS|LINES|GPG_TTY|DISPLAY|WAYLAND_DISPLAY|XAUTHORITY|BROWSER|DBUS_SESSION_BUS_ADDRESS|SSH_(?:TTY|CLIENT|CONNECTION))$/;

/** The names, never the values, of the identity-selecting variables on which two environments disagree. */
export function differingVariables(first: Env, second: Env): string[] {
  const names = [...new Set([...Object.keys(first), ...Object.keys(second)])];
  return names
    .filter(
      (name) => SELECTS_IDENTITY.test(name) && !COSMETIC.test(name) && (first[name] ?? '') !== (second[name] ?? ''),
    )
    .sort();
}

/** The agent's environment, so that the identity is the one it would get itself, with the shell's terminal and display. */
export function loginEnv(agent: Env, shell: Env): Env {
  return Object.fromEntries([
    ...Object.entries(agent).filter(([name]) => !OF_THE_TERMINAL.test(name)),
    ...Object.entries(shell).filter(([name]) => OF_THE_TERMINAL.test(name)),
  ]);
}
