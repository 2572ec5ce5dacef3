import { type Manifest, planMetadata, serviceAccountUser } from '../../kube/manifests.js';
import { baseName, RENEWER_NAMESPACE } from '../names.js';
import { ROLLING_LIFE } from '../schedule.js';
import { type Draft, linkLabels } from './draft.js';

export const ADMISSION_API = 'admissionregistration.k8s.io/v1';
/** The API server's audiences show only in a token, which a plan must not mint, so the policy keeps them. */
export const AUDIENCES = 'kubecred/audiences';

/**
 * RBAC limits whose token the renewer may ask for, and nothing else about it. This also holds it to tokens that are
 * bound, of bounded life, and for the API server's own `audiences`.
 */
export function planPolicy(draft: Draft, audiences: readonly string[]): Manifest[] {
  const name = baseName(draft);
  const metadata = {
    ...planMetadata(name, undefined, linkLabels(draft)),
    annotations: { [AUDIENCES]: audiences.join(' ') },
  };
  const longest = Math.max(...draft.consumers.map(({ seconds }) => seconds), ROLLING_LIFE / 1000);
  const renewers = JSON.stringify(serviceAccountUser(RENEWER_NAMESPACE, `${name}-`));
  const spec = {
    // A request without boundObjectRef makes the first expression fail, which has to refuse it.
    failurePolicy: 'Fail',
    matchConstraints: {
      resourceRules: [
        { apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['serviceaccounts/token'] },
      ],
    },
    matchConditions: [{ name: 'renewer', expression: `request.userInfo.username.startsWith(${renewers})` }],
    validations: [
      {
        expression: `object.spec.boundObjectRef.kind == "Secret" && object.spec.boundObjectRef.name == request.userInfo.username.split(":")[3]`,
        message: "the token must be bound to the renewer's handle",
      },
      { expression: `object.spec.expirationSeconds <= ${longest}`, message: 'the token would last too long' },
      {
        expression: `object.spec.audiences.all(audience, audience in ${JSON.stringify(audiences)})`,
        message: 'the token must be for the API server',
      },
    ],
  };
  return [
    { apiVersion: ADMISSION_API, kind: 'ValidatingAdmissionPolicy', metadata, spec },
    {
      apiVersion: ADMISSION_API,
      kind: 'ValidatingAdmissionPolicyBinding',
      metadata,
      spec: { policyName: name, validationActions: ['Deny'] },
    },
  ];
}
