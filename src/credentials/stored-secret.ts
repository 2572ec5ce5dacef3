import type { UserFields } from '../kubeconfig/schema.js';

// A name that ends otherwise, such as --client-secret-file, says where a secret is. --use-access-token is a switch.
const SECRET_NAME = /(?:secret|passw(?:or)?d|(?<!use-\w+-)token|(?:secret|secret[_-]access|api)[_-]?key)$/i;

function hasSecretFlag(args: readonly string[]): boolean {
  return args.some((arg, index) => {
    const [, name = '', value = args[index + 1]] = /^--([\w-]+)(?:=(.*))?$/s.exec(arg) ?? [];
    return Boolean(value) && SECRET_NAME.test(name);
  });
}

/** Whether a kubeconfig's user holds a key, a token or a password, used or not. A file that it names does not count. */
export function holdsSecret(user: UserFields): boolean {
  const { token, password, 'client-key-data': key, 'auth-provider': provider, exec } = user;
  if (token || password || key) return true;
  const settings = [...(provider?.config ?? []), ...(exec?.env.map(({ name, value }) => [name, value] as const) ?? [])];
  return settings.some(([name, value]) => value && SECRET_NAME.test(name)) || hasSecretFlag(exec?.args ?? []);
}
