"""A ViT with a switch for each way in which people write their own."""

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import nn


class Attention(nn.Module):
    def __init__(self, style):
        super().__init__()
        self.style, self.qkv, self.proj, self.talk = style, nn.Linear(32, 96), nn.Linear(32, 32), nn.Linear(2, 2)

    def forward(self, x):
        q, k, v = rearrange(self.qkv(x), "b n (s h d) -> s b h n d", s=3, h=2)
        scores = q @ k.mT / 4
        # Kept by another route than softmax, for the tests to compare with.
        self.kept = (scores - scores.logsumexp(-1, keepdim=True)).exp().detach()
        match self.style:
            case "fused":
                mixed = F.scaled_dot_product_attention(q, k, v, dropout_p=0.5 * self.training)
            case "scaled":
                mixed = F.scaled_dot_product_attention(q * 8, k, v, scale=1 / 32)
            case "einsum":
                mixed = torch.einsum("bhqk,bkhd->bhqd", scores.softmax(-1), v.transpose(1, 2))
            case "bmm":
                mixed = torch.bmm(F.softmax(scores.flatten(0, 1), dim=2), v.flatten(0, 1)).view_as(v)
            case "loop":
                mixed = torch.stack([torch.softmax(scores[:, h], -1) @ v[:, h] for h in range(2)], 1)
            case "talking":
                mixed = self.talk(scores.softmax(-1).movedim(1, -1)).movedim(-1, 1) @ v
            case "rescaled":
                mixed = (scores.softmax(-1) * torch.linspace(0, 1, x.shape[1])) @ v
            case "causal":
                self.kept = scores.masked_fill(torch.ones_like(scores).triu(1) > 0, -torch.inf)
                self.kept = (self.kept - self.kept.logsumexp(-1, keepdim=True)).exp().detach()
                mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
            case _:
                mixed = F.dropout(scores.softmax(-1), 0.5, self.training) @ v
        return self.proj(rearrange(mixed, "b h n d -> b n (h d)"))


class Handmade(nn.Module):
    def __init__(
        self, style="plain", order="rows", cls_last=False, pool="cls", size=(32, 48), patch=(8, 8), channels=3
    ):
        super().__init__()
        self.order, self.cls_last, self.pool, self.patch = order, cls_last, pool, patch
        self.embed = nn.Linear(channels * patch[0] * patch[1], 32)
        self.summary = nn.Parameter(torch.zeros(1, 1, 32))
        self.pos_embedding = nn.Parameter(torch.zeros(1, 1 + size[0] * size[1] // (patch[0] * patch[1]), 32))
        self.norms = nn.ModuleList(nn.LayerNorm(32) for _ in range(2))
        self.attentions = nn.ModuleList(Attention(style) for _ in range(2))
        self.head = nn.Linear(32, 5)

    def forward(self, x):
        order = "(c r)" if self.order == "columns" else "(r c)"
        x = self.embed(rearrange(x, f"b ch (r y) (c x) -> b {order} (y x ch)", y=self.patch[0], x=self.patch[1]))
        if self.order == "random":
            x = x[:, torch.randperm(x.shape[1])]
        parts = [self.summary.expand(len(x), -1, -1), x]
        x = torch.cat(parts[::-1] if self.cls_last else parts, 1) + self.pos_embedding
        with torch.set_grad_enabled(torch.is_grad_enabled() and self.pool != "frozen"):
            for norm, attention in zip(self.norms, self.attentions, strict=True):
                x = x + attention(norm(x))
        read = x.mean(1) if self.pool == "all" else x.amax(1) if self.pool == "max" else x[:, -self.cls_last]
        return self.head(read).softmax(-1) if self.pool == "softmax" else self.head(read)
