{{/*
How the console is reached, who may use it, and which of those settings do not go together.

`helm upgrade --reuse-values` leaves out every key that the installed chart lacked. So a key inside `console` is read
as `(.Values.console.oidc).issuer`, which a missing `oidc` does not fail, and an empty value is always the default.
*/}}

{{- define "gatekeeper.consoleUrl" -}}
{{- $url := .Values.console.publicUrl | default "" | trimSuffix "/" -}}
{{- if and $url (not (regexMatch "^https?://[^/?#]+$" $url)) -}}
{{- fail "console.publicUrl has more than a host and a port; the console needs the root of a host name" -}}
{{- end -}}
{{- $url -}}
{{- end -}}

{{- define "gatekeeper.consoleHost" -}}
{{- (include "gatekeeper.consoleUrl" . | urlParse).hostname | lower -}}
{{- end -}}

{{/* Empty if it listens on loopback alone. */}}
{{- define "gatekeeper.consoleServed" -}}
{{- with .Values.console -}}
{{- if and .enabled (or (.service).enabled (.ingress).enabled) -}}true{{- end -}}
{{- end -}}
{{- end -}}

{{/* oidc, proxy or nothing. */}}
{{- define "gatekeeper.consoleSignIn" -}}
{{- with .Values.console -}}
{{- if or (.oidc).issuer (.oidc).clientId -}}oidc{{- else if (.trustedProxy).addresses -}}proxy{{- end -}}
{{- end -}}
{{- end -}}

{{/* The console would refuse most of these too, but only after the pod before it had been stopped. */}}
{{- define "gatekeeper.consoleRefusals" -}}
{{- $console := .Values.console -}}
{{- $url := include "gatekeeper.consoleUrl" . -}}
{{- $signIn := include "gatekeeper.consoleSignIn" . -}}
{{- $either := "set console.oidc or console.trustedProxy" -}}
{{- $approval := not (kindIs "invalid" $console.approveOver) -}}

{{- if not $signIn -}}
{{- $elsewhere := not (regexMatch "^(|127\\.[0-9.]+|::1|(.+\\.)?localhost)$" (include "gatekeeper.consoleHost" .)) -}}
{{- if and $console.actions (or (include "gatekeeper.consoleServed" .) $elsewhere) -}}
{{- fail (printf "console.actions with a Service or a publicUrl, and no sign-in, would let whoever reaches it rewrite records; %s" $either) -}}
{{- else if $approval -}}
{{- fail (printf "console.approveOver needs sign-in, to tell two operators apart; %s" $either) -}}
{{- else if or $console.operators $console.viewers -}}
{{- fail (printf "console.operators and console.viewers keep nobody out without sign-in; %s" $either) -}}
{{- end -}}
{{- else if and $console.actions (not $console.operators) -}}
{{- fail "console.actions needs console.operators: name the groups that may act" -}}
{{- else if and $approval (not $console.actions) -}}
{{- fail "console.approveOver has nothing to approve; set console.actions too" -}}
{{- end -}}

{{- if eq $signIn "oidc" -}}
{{- if ($console.trustedProxy).addresses -}}
{{- fail "give either console.oidc or console.trustedProxy" -}}
{{- else if not (and $console.oidc.issuer $console.oidc.clientId) -}}
{{- fail "console.oidc needs both issuer and clientId" -}}
{{- else if not (regexMatch "^https:|^http://(127\\.0\\.0\\.1|localhost)([:/]|$)" $console.oidc.issuer) -}}
{{- fail "console.oidc.issuer must be https, or the client's secret would travel in the clear" -}}
{{- else if not $url -}}
{{- fail "console.oidc needs console.publicUrl, to which the provider sends users back" -}}
{{- else if not $console.existingSecret -}}
{{- fail "console.oidc needs console.existingSecret: a Secret with the keys client-secret and session-key" -}}
{{- end -}}
{{- end -}}

{{- range ($console.trustedProxy).addresses -}}
{{- if regexMatch "/0+$" . -}}
{{- fail (printf "console.trustedProxy.addresses: %s would let anyone name any user; give the proxy's own addresses" .) -}}
{{- end -}}
{{- end -}}

{{- if ($console.ingress).enabled -}}
{{- if not (regexMatch "^[a-z0-9.-]*[a-z][a-z0-9.-]*$" (include "gatekeeper.consoleHost" .)) -}}
{{- fail "console.ingress needs console.publicUrl with a host name, such as https://gatekeeper.example.com" -}}
{{- else if and (or $signIn $console.ingress.tlsSecret) (not (hasPrefix "https:" $url)) -}}
{{- fail "console.publicUrl must be https for an Ingress with sign-in or a tlsSecret, or all would travel in the clear" -}}
{{- else if and (eq $signIn "proxy") (not $console.ingress.signsUsersIn) -}}
{{- fail "console.ingress with console.trustedProxy would pass on any name that a browser sends; have the controller sign users in and overwrite both headers, then set console.ingress.signsUsersIn" -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{/* The flags that follow the contracts, as a JSON list. */}}
{{- define "gatekeeper.consoleFlags" -}}
{{- $console := .Values.console -}}
{{- $host := "127.0.0.1" -}}
{{- $names := list -}}
{{- if include "gatekeeper.consoleServed" . -}}
{{- $host = include "gatekeeper.listenHost" . -}}
{{- $service := printf "%s-console" (include "gatekeeper.name" .) -}}
{{- $full := printf "%s.%s" $service .Release.Namespace -}}
{{- $names = list $service $full (printf "%s.svc" $full) (printf "%s.svc.cluster.local" $full) -}}
{{- end -}}
{{- $flags := list (printf "--listen=%s:9465" $host) -}}
{{- if $console.actions -}}
{{- $flags = append $flags "--actions" -}}
{{- end -}}
{{- if not (kindIs "invalid" $console.approveOver) -}}
{{- $flags = append $flags (printf "--approve-over=%d" (int64 $console.approveOver)) -}}
{{- end -}}
{{- $stated := dict
  "allow-host" $names
  "public-url" (list (include "gatekeeper.consoleUrl" .))
  "operators" $console.operators
  "viewers" $console.viewers
  "oidc-issuer" (list ($console.oidc).issuer)
  "oidc-client-id" (list ($console.oidc).clientId)
  "oidc-scope" ($console.oidc).scopes
  "role-claim" (list ($console.oidc).roleClaim)
  "name-claim" (list ($console.oidc).nameClaim)
  "trusted-proxy" ($console.trustedProxy).addresses
  "user-header" (list ($console.trustedProxy).userHeader)
  "groups-header" (list ($console.trustedProxy).groupsHeader)
-}}
{{- range $flag, $values := $stated -}}
{{- range $values | default list | compact -}}
{{- $flags = append $flags (printf "--%s=%s" $flag .) -}}
{{- end -}}
{{- end -}}
{{- toJson $flags -}}
{{- end -}}
