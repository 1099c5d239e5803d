"""A whole Vision Transformer, to read. Open it with: vitviz app --model examples/minimal_vit.py:build"""

import timm
import torch
from einops import rearrange, repeat
from torch import Tensor, nn


class Attention(nn.Module):
    def __init__(self, dim: int, heads: int, dim_head: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.scale = heads, dim_head**-0.5
        self.qkv = nn.Linear(dim, 3 * heads * dim_head)
        self.proj = nn.Linear(heads * dim_head, dim)
        self.dropout = nn.Dropout(dropout)

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = rearrange(
            self.qkv(tokens), "b token (qkv head d) -> qkv b head token d", qkv=3, head=self.heads
        )
        weights = (query @ key.mT * self.scale).softmax(-1)
        mixed = self.dropout(weights) @ value
        return self.dropout(self.proj(rearrange(mixed, "b head token d -> b token (head d)")))


class Mlp(nn.Module):
    def __init__(self, dim: int, mlp_dim: int, dropout: float) -> None:
        super().__init__()
        self.fc1, self.fc2, self.dropout = (
            nn.Linear(dim, mlp_dim),
            nn.Linear(mlp_dim, dim),
            nn.Dropout(dropout),
        )

    def forward(self, tokens: Tensor) -> Tensor:
        return self.dropout(self.fc2(self.dropout(nn.functional.gelu(self.fc1(tokens)))))


class Block(nn.Module):
    def __init__(self, dim: int, heads: int, dim_head: int, mlp_dim: int, dropout: float) -> None:
        super().__init__()
        self.norm1, self.attn = nn.LayerNorm(dim, eps=1e-6), Attention(dim, heads, dim_head, dropout)
        self.norm2, self.mlp = nn.LayerNorm(dim, eps=1e-6), Mlp(dim, mlp_dim, dropout)

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens + self.attn(self.norm1(tokens))
        return tokens + self.mlp(self.norm2(tokens))


class ViT(nn.Module):
    image_mean = image_std = 0.5  # vitviz reads these two and image_size, so it need not be told

    def __init__(
        self,
        *,
        image_size: tuple[int, int] = (224, 224),
        patch_size: tuple[int, int] = (16, 16),
        num_classes: int = 1000,
        dim: int = 192,
        depth: int = 12,
        heads: int = 3,
        dim_head: int = 64,
        mlp_dim: int = 768,
        dropout: float = 0.0,
        pool: str = "cls",
    ) -> None:
        super().__init__()
        if pool not in ("cls", "mean"):
            raise ValueError(f"pool is 'cls' or 'mean'; got {pool!r}")
        if image_size[0] % patch_size[0] or image_size[1] % patch_size[1]:
            raise ValueError(f"patches of {patch_size} do not tile an image of {image_size}")
        self.image_size, self.patch_size, self.pool = image_size, patch_size, pool
        patches = (image_size[0] // patch_size[0]) * (image_size[1] // patch_size[1])
        self.patch_embed = nn.Linear(3 * patch_size[0] * patch_size[1], dim)
        self.cls_token = nn.Parameter(torch.zeros(1, 1, dim))
        self.pos_embed = nn.Parameter(0.02 * torch.randn(1, 1 + patches, dim))
        self.dropout = nn.Dropout(dropout)
        self.blocks = nn.Sequential(*(Block(dim, heads, dim_head, mlp_dim, dropout) for _ in range(depth)))
        self.norm = nn.LayerNorm(dim, eps=1e-6)
        self.head = nn.Linear(dim, num_classes)

    def forward(self, images: Tensor) -> Tensor:
        height, width = self.patch_size
        patches = rearrange(images, "b c (row y) (col x) -> b (row col) (c y x)", y=height, x=width)
        cls = repeat(self.cls_token, "1 1 dim -> b 1 dim", b=len(images))
        tokens = torch.cat([cls, self.patch_embed(patches)], 1) + self.pos_embed
        tokens = self.norm(self.blocks(self.dropout(tokens)))
        return self.head(tokens[:, 0] if self.pool == "cls" else tokens[:, 1:].mean(1))


def build(pool: str = "cls") -> ViT:
    """With timm's pretrained ViT-Ti/16, whose patch convolution is the same linear layer in another shape."""
    weights = timm.create_model("vit_tiny_patch16_224", pretrained=True).state_dict()
    weights["patch_embed.weight"] = weights.pop("patch_embed.proj.weight").flatten(1)
    weights["patch_embed.bias"] = weights.pop("patch_embed.proj.bias")
    model = ViT(pool=pool)
    model.load_state_dict(weights)
    return model


def build_mean() -> ViT:
    return build(pool="mean")
