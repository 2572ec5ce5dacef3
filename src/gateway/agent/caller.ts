// A request says nothing of the shell that it came from. So in a shell's kubeconfig, a context that logs in has an exec
// plugin: a script that puts the caller's environment into the token. It is awk, which starts in about a millisecond.
import { existsSync } from 'node:fs';
import { basename, join } from 'node:path';
import { isMapping } from '../../core/encoding.js';
import type { Host } from '../../core/host.js';
import { findCommand } from '../../credentials/exec/find-command.js';
import { IGNORED_VARIABLES, type Variables, variablesOf } from '../environment.js';

export interface CallerScript {
  /** Of the file, which is kept beside the kubeconfig. */
  readonly name: string;
  /** It holds the secret, so a copy of the kubeconfig alone cannot choose variables. */
  text(secret: string): string;
  /** The kubeconfig's `user` for the context with this address id. */
  user(folder: string, id: string): Record<string, unknown>;
}

export interface CallerToken {
  readonly secret: string;
  readonly id: string;
  variables(): Variables;
}

const API_VERSION = 'client.authentication.k8s.io/v1beta1';
const PREFIX = 'caller';
const TOKEN = new RegExp(`^${PREFIX}\\.([\\w-]+)\\.([\\w~]+)\\.(.*)$`);
const [BEFORE, AFTER] = [`{"apiVersion":"${API_VERSION}","kind":"ExecCredential","status":{"token":"`, '"}}'];
const COMMENT = "Written by kubecred. It tells the agent the variables that choose the caller's identity.";
// With --server or --cluster, kubectl would send the variables, which may hold cloud keys, to someone else.
const OTHER_SERVER = 'kubecred: this user works only with the server of its own context [gateway-secret-invalid]';
/** So that awk reads bytes. */
export const SCRIPT_ENV = { name: 'LC_ALL', value: 'C' };

function awkScript(secret: string): string {
  return String.raw`# ${COMMENT}
function encode(text,    result) {
  while (match(text, "[^A-Za-z0-9_/.:,@-]")) {
    result = result substr(text, 1, RSTART - 1) escape[substr(text, RSTART, 1)]
    text = substr(text, RSTART + 1)
  }
  return result text
}
BEGIN {
  info = ENVIRON["KUBERNETES_EXEC_INFO"]
  if (info ~ "\"server\": ?\"" && info !~ "\"server\": ?\"https://127[.]0[.]0[.]1:[0-9]+[/\"]") {
    print "${OTHER_SERVER}" > "/dev/stderr"
    exit 1
  }
  for (code = 1; code < 256; code++) escape[sprintf("%c", code)] = sprintf("%%%02X", code)
  for (name in ENVIRON) {
    if (name != "PWD" && name !~ "${IGNORED_VARIABLES}") query = query encode(name) "=" encode(ENVIRON[name]) "&"
  }
  if (("pwd -P" | getline folder) > 0) query = query "PWD=" encode(folder)
  print ${JSON.stringify(`${BEFORE}${PREFIX}.${secret}.`)} ARGV[1] "." query ${JSON.stringify(AFTER)}
}
`;
}

/** For Windows, and any other system without awk. */
function nodeScript(secret: string): string {
  return String.raw`// ${COMMENT}
const { server } = JSON.parse(process.env.KUBERNETES_EXEC_INFO ?? '{}').spec?.cluster ?? {};
if (server && new URL(server).hostname !== '127.0.0.1') {
  console.error('${OTHER_SERVER}');
  process.exit(1);
}
const query = new URLSearchParams({ ...process.env, PWD: process.cwd() });
console.log('${BEFORE}${PREFIX}.${secret}.' + process.argv.at(-1) + '.' + query + '${AFTER}');
`;
}

function script(name: string, text: CallerScript['text'], command: string, ...options: string[]): CallerScript {
  const user: CallerScript['user'] = (folder, id) => ({
    exec: {
      apiVersion: API_VERSION,
      command,
      args: [...options, join(folder, name), id],
      env: [SCRIPT_ENV],
      interactiveMode: 'Never',
      provideClusterInfo: true,
    },
  });
  return { name, text, user };
}

export function awkCaller(awk: string): CallerScript {
  return script(`${PREFIX}.awk`, awkScript, awk, '-f');
}

export function nodeCaller(): CallerScript {
  // A single executable does not run a script that is given as its argument.
  const isSingle = process.getBuiltinModule('node:sea').isSea();
  return script(`${PREFIX}.cjs`, nodeScript, process.execPath, ...(isSingle ? ['agent', 'caller'] : []));
}

export function chooseCallerScript(host: Host): CallerScript {
  const found = host.platform !== 'win32' && findCommand(existsSync('/usr/bin/awk') ? '/usr/bin/awk' : 'awk', host);
  return found && found.state === 'runnable' ? awkCaller(found.file) : nodeCaller();
}

/** Whether the `exec` of a kubeconfig's user runs one of these scripts. */
export function runsCallerScript(exec: unknown): boolean {
  const args: unknown[] = isMapping(exec) && Array.isArray(exec.args) ? exec.args : [];
  return /^caller\.(?:awk|cjs)$/.test(basename(String(args.at(-2))));
}

// A client sends the same token with each of its requests.
const parsed = new Map<string, Variables>();
const MAX_PARSED = 16;

/** Returns nothing for any other token. */
export function parseCallerToken(token: string): CallerToken | undefined {
  const [, secret, id = '', query = ''] = TOKEN.exec(token) ?? [];
  const variables = (): Variables => {
    const known = parsed.get(query);
    if (known) return known;
    const env = Object.fromEntries(new URLSearchParams(query));
    const result = variablesOf({ env, cwd: env.PWD ?? '/' });
    if (parsed.size >= MAX_PARSED) parsed.clear();
    parsed.set(query, result);
    return result;
  };
  return secret === undefined ? undefined : { secret, id, variables };
}
