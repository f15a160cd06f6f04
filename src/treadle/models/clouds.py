"""Azure, Bedrock and Vertex, where the protocol and the address depend on the model."""

from __future__ import annotations

import os
import re
from urllib.parse import SplitResult, parse_qsl, urlencode, urlsplit

from treadle.core.errors import UsageError
from treadle.models.addresses import find_address
from treadle.models.vendors import VENDORS, Vendor

_FIRST_WITH_RESPONSES = "2025-03-01"  # of Azure's dated versions
_CROSS_REGION = r"arn:|(global|us|us-gov|eu|apac|jp|au|ca|in)\."  # Bedrock's inference profiles


def locate(prefix: str, model: str, base_url: str | None) -> tuple[str, Vendor]:
    """The address that the protocol's path is added to, and the row for this model."""
    if prefix not in _CLOUDS:
        return find_address(prefix, base_url), VENDORS[prefix]
    url, vendor = _CLOUDS[prefix](model, base_url)
    return url.geturl(), vendor


def _azure(model: str, base_url: str | None) -> tuple[SplitResult, Vendor]:
    url, azure = urlsplit(find_address("azure", base_url)), VENDORS["azure"]
    query = dict(parse_qsl(url.query, keep_blank_values=True))
    version = query.pop("api-version", "")
    undated = url._replace(query=urlencode(query)) if version[:1].isdigit() else url
    if "/deployments/" in url.path:
        return url, azure._replace(protocol="chat")
    root = re.sub(r"/(openai|anthropic)(/v1)?$", "", url.path)
    if re.search(r"/anthropic(/v1)?$", url.path) or "claude" in model.lower():
        path = root if root.endswith("/v1") else f"{root}/anthropic/v1"
        return undated._replace(path=path), _like("anthropic", azure)._replace(key_header="x-api-key")
    if url.path.endswith("/v1"):  # It refuses a dated version.
        return undated, azure
    if undated is url:
        return url._replace(path=f"{root}/openai/v1"), azure
    if version >= _FIRST_WITH_RESPONSES:
        return url._replace(path=f"{root}/openai"), azure
    return url._replace(path=f"{root}/openai/deployments/{model}"), azure._replace(protocol="chat")


def _bedrock(model: str, base_url: str | None) -> tuple[SplitResult, Vendor]:
    bedrock, crosses = VENDORS["bedrock"], re.match(_CROSS_REGION, model)
    if "claude" in model:
        vendor, end = _like("anthropic", bedrock), "/anthropic/v1"
        vendor = vendor._replace(dialect=vendor.dialect._replace(mark_on_body=False))
    elif re.search(r"openai\.(?!gpt-oss)", model):
        vendor, end = _like("openai", bedrock), "/openai/v1"
    else:
        vendor, end = bedrock, "/openai/v1" if crosses else "/v1"
    if not (base_url or os.environ.get(bedrock.address_variable or "")):
        if not (region := _name_in("AWS_REGION", "AWS_DEFAULT_REGION")):
            raise UsageError('"bedrock:" needs a region: set AWS_REGION, or give base_url (--base-url).')
        host = f"bedrock-runtime.{region}.amazonaws.com" if crosses else f"bedrock-mantle.{region}.api.aws"
        base_url = f"https://{host}"
    url = urlsplit(find_address("bedrock", base_url))
    if url.path.endswith("/v1") and not (vendor.protocol == "anthropic" and "/openai/" in url.path):
        return url, vendor
    return url._replace(path=re.sub(r"/(openai|anthropic)(/v1)?$", "", url.path) + end), vendor


def _vertex(model: str, base_url: str | None) -> tuple[SplitResult, Vendor]:
    vertex, claude = VENDORS["vertex"], "claude" in model
    if (
        not claude
        and "/" in model
        and not model.startswith(("google/", "models/", "publishers/", "projects/"))
    ):
        raise UsageError(
            f'"vertex:" is for Gemini and Claude: use "chat:{model}", with its endpoint as base_url.'
        )
    vendor = _like("anthropic" if claude else "google", vertex)
    vendor = vendor._replace(dialect=vendor.dialect._replace(vertex=True, mark_on_body=False))
    # Where both are set, each model goes by the variables that its maker's SDK reads.
    order = -1 if claude else 1
    project = _name_in(*("GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID")[::order])
    location = _name_in(*("GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION")[::order]) or "global"
    if not (base_url or os.environ.get(vertex.address_variable or "")):
        if claude and not project:
            raise UsageError(f'"vertex:{model}" needs a project: set GOOGLE_CLOUD_PROJECT.')
        base_url = f"https://{_vertex_host(location if project else 'global')}"
    url = urlsplit(find_address("vertex", base_url))
    path = url.path.partition("/publishers/")[0]
    if not re.search(r"/v\d", path):
        path += "/v1" if claude else "/v1beta1"
    if project and "/projects/" not in path:
        path += f"/projects/{project}/locations/{location}"
    return url._replace(path=f"{path}/publishers/{'anthropic' if claude else 'google'}"), vendor


def _vertex_host(location: str) -> str:
    if location in ("us", "eu"):
        return f"aiplatform.{location}.rep.googleapis.com"
    return "aiplatform.googleapis.com" if location == "global" else f"{location}-aiplatform.googleapis.com"


def _like(maker: str, cloud: Vendor) -> Vendor:
    """The cloud's row, for a model that it serves as its maker does."""
    own = VENDORS[maker]
    return cloud._replace(
        protocol=own.protocol, dialect=own.dialect, files=own.files, max_tools=own.max_tools
    )


def _name_in(*variables: str) -> str:
    """A region or a project. It becomes part of an address, which decides who is sent the token."""
    for variable in variables:
        if name := os.environ.get(variable, "").strip():
            pattern = r"[a-z0-9.:-]+" if "PROJECT" in variable else r"[a-z0-9-]+"
            if not re.fullmatch(pattern, name):
                raise UsageError(f"{variable} must be a plain name, of small letters, digits and hyphens.")
            return name
    return ""


_CLOUDS = {"azure": _azure, "bedrock": _bedrock, "vertex": _vertex}
