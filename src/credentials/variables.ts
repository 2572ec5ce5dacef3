const PREFIXES =
  'AWS BOTO CLOUDSDK GOOGLE GCLOUD GCE AZURE AZURESUBSCRIPTION AAD ARM ACTIONS_ID_TOKEN DIGITALOCEAN OCI TELEPORT RANCHER ' +
  'VAULT PINNIPED KUBELOGIN ALIBABA_CLOUD ALIBABACLOUD ALICLOUD IBMCLOUD TENCENTCLOUD EXOSCALE LINODE SCW YC OS';
const NAMES =
  'HOME USERPROFILE XDG_CONFIG_HOME XDG_CACHE_HOME XDG_DATA_HOME XDG_STATE_HOME KUBECACHEDIR KRB5CCNAME SYSTEM_ACCESSTOKEN ' +
  'DEFAULT_ROLE KUBERNETES_AWS_AUTHENTICATOR_CLUSTER_ID';

/** A POSIX extended regular expression, which JavaScript reads the same way. */
export const IDENTITY_VARIABLES = `^((${PREFIXES.replaceAll(' ', '|')})_.*|${NAMES.replaceAll(' ', '|')})$`;

const IDENTITY = new RegExp(IDENTITY_VARIABLES);
const COSMETIC = /_(?:PAGER|AUTO_PROMPT|DEFAULT_OUTPUT|ACTIVITY_MODE)$/;

/** Whether a common exec plugin or cloud SDK chooses an account, a profile or a folder of settings by this variable. */
export function selectsIdentity(name: string): boolean {
  return IDENTITY.test(name) && !COSMETIC.test(name);
}
