import { clientNodeCodes } from './client-node.js';
import { cloudCodes } from './cloud.js';
import { credentialCodes } from './credential.js';
import { gatewayCodes } from './gateway.js';
import { doctorCodes } from './doctor.js';
import { generalCodes } from './general.js';
import { issueCodes } from './issue.js';
import { kubeconfigCodes } from './kubeconfig.js';
import { kubeletCodes } from './kubelet.js';
import { libraryCodes } from './library.js';
import { linkCodes } from './link.js';
import { loginCodes } from './login.js';
import { policyCodes } from './policy.js';
import { sandboxCodes } from './sandbox.js';
import { networkCodes, tlsCodes } from './network.js';
import { apiCodes } from './api.js';

/** Every code with its meaning, by area. A code names one cause and is never reused. */
export const catalogue = {
  general: generalCodes,
  kubeconfig: kubeconfigCodes,
  credential: credentialCodes,
  login: loginCodes,
  cloud: cloudCodes,
  library: libraryCodes,
  network: networkCodes,
  tls: tlsCodes,
  api: apiCodes,
  kubelet: kubeletCodes,
  doctor: doctorCodes,
  gateway: gatewayCodes,
  policy: policyCodes,
  sandbox: sandboxCodes,
  issue: issueCodes,
  link: linkCodes,
  'client-node': clientNodeCodes,
} as const;

type Catalogue = typeof catalogue;

/**
 * The stable name of the cause of a failure.
 *
 * @example
 * const retried: ErrorCode[] = ['connection-lost', 'conflict'];
 */
export type ErrorCode = { [Area in keyof Catalogue]: keyof Catalogue[Area] }[keyof Catalogue];
