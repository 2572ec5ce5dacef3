import { JWTS } from './servers.js';

function pick(table, name) {
  if (!(name in table)) throw new Error(`Unknown placeholder or argument "${name}"`);
  return table[name];
}

/**
 * A function that replaces `${NAME}` and `${NAME:argument}` in every string of a JSON value. Certificates and keys can
 * be joined: `${CERT_B64:carol+intermediate}`.
 */
export function createExpander({ certs, keys }, endpoints, scratch) {
  const pem = (table, names) =>
    names
      .split('+')
      .map((name) => pick(table, name))
      .join('');
  const placeholders = {
    DIR: () => scratch.dir,
    PATH: () => scratch.bin,
    SERVER: (name = 'a') => pick(endpoints, name).url,
    ADDRESS: (name = 'a') => pick(endpoints, name).address,
    PORT: (name = 'a') => pick(endpoints, name).port,
    PROXY: () => endpoints.proxy.url,
    CA_PEM: () => certs.ca,
    CA_B64: () => btoa(certs.ca),
    CA_B64_WRAPPED: (indent) => btoa(certs.ca).replace(/.{64}(?=.)/g, `$&\n${' '.repeat(Number(indent))}`),
    CERT_PEM: (names) => pem(certs, names),
    CERT_B64: (names) => btoa(pem(certs, names)),
    KEY_PEM: (names) => pem(keys, names),
    KEY_B64: (names) => btoa(pem(keys, names)),
    JWT: (name) => pick(JWTS, name),
    V1: () => 'client.authentication.k8s.io/v1',
    V1BETA1: () => 'client.authentication.k8s.io/v1beta1',
  };
  const expandText = (text) =>
    text.replace(/\$\{([A-Z0-9_]+)(?::([^}]+))?\}/g, (_match, name, argument) => pick(placeholders, name)(argument));
  return (value) =>
    JSON.parse(JSON.stringify(value), (_key, item) => (typeof item === 'string' ? expandText(item) : item));
}
