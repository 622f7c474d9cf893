"""Google's Gemini models, through their OpenAI-compatible endpoint."""

from coquina.models.openai import CompatibleModel


class GoogleModel(CompatibleModel):
    """Google's Gemini models.

    `api_key` defaults to GOOGLE_API_KEY or GEMINI_API_KEY, and `base_url` to GOOGLE_BASE_URL.
    """

    provider = "google"
    spec_prefix = "google"
    key_variables = ("GOOGLE_API_KEY", "GEMINI_API_KEY")

    _home = "https://generativelanguage.googleapis.com/v1beta/openai"
    _url_variable = "GOOGLE_BASE_URL"
