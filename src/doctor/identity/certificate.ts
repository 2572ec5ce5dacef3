import { listNames, quote } from '../../core/text.js';
import { describeCertificate, formatName, isForClients } from '../../pki/certificates.js';
import { adviseOnCertificate } from '../credential/renewal.js';
import {
  certificatesIn,
  clusterThatSigned,
  configuredAuthorities,
  isSignedBy,
  MOST_ENTRIES,
} from '../evidence/certificates.js';
import { isEditable, kubectlConfig } from '../evidence/commands.js';
import type { Explanation } from '../evidence/explanation.js';
import type { Refusal } from './refusal.js';

export function refusedCertificate({ state, chain }: Refusal): Explanation | undefined {
  const [leaf] = chain;
  if (!leaf) return undefined;
  const { config, selection } = state;
  const fix = adviseOnCertificate(leaf, state);
  const whose = `It is ${describeCertificate(leaf)}`;
  if (!isForClients(leaf)) {
    return {
      code: 'client-certificate-wrong-usage',
      summary: 'the certificate was not issued for client authentication',
      evidence: [whose, "Its extended key usage lacks clientAuth, as a server's does"],
      fix,
    };
  }
  const authorities = configuredAuthorities(state);
  if (isSignedBy(chain, authorities)) {
    return {
      code: 'client-certificate-rejected',
      summary: "the server refuses the client certificate, although the cluster's CA signed it",
      evidence: [
        whose,
        "Most likely the server's --client-ca-file holds another CA, or a proxy ends TLS before the server. Its log says which",
      ],
      fix: "Have an administrator add this CA to the API server's --client-ca-file, or sign a certificate with the CA that is there. Behind a proxy that ends TLS, use a token.",
      isGuess: true,
    };
  }
  const names = authorities.map(({ subject }) => formatName(subject));
  const owner = clusterThatSigned(chain, state);
  const fitting = [...config.users.values()]
    .slice(0, MOST_ENTRIES)
    .find(({ fields }) => isSignedBy(certificatesIn(fields['client-certificate-data']), authorities));
  const { context } = selection;
  const switchUser =
    fitting &&
    context &&
    isEditable(state) &&
    !state.options.user &&
    kubectlConfig(state, context.file, 'set-context', context.name, `--user=${fitting.name}`);
  return {
    code: 'client-certificate-untrusted',
    summary: 'the server refuses the client certificate, which another authority signed',
    evidence: [
      whose,
      ...(names.length > 0
        ? [
            `The cluster's CA is ${listNames(names)}${names.includes(formatName(leaf.issuer)) ? ', with the same name and another key' : ''}`,
          ]
        : []),
      owner
        ? `The CA of the cluster ${quote(owner)} signed it, so this user belongs to that cluster`
        : 'Most likely it is for another cluster, or this one was recreated. A cluster can have a separate CA for clients, though',
    ],
    fix: switchUser
      ? `This cluster's CA signed the certificate of the user ${quote(fitting.name)}. To use that one:\n${switchUser}`
      : fix,
    isGuess: !owner && !fitting,
  };
}
